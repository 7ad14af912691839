// Makes things happen in the shop's database: node play.js morning cut
import { play } from "../stage.js";

const trackingDay = "(SELECT max(day) FROM competitor_prices)";

/** Price tracking's next day: every price as before, then `change`, then the index. */
const track = (change) => `
  INSERT INTO competitor_prices
    SELECT date(day, '+1 day'), sku, retailer, price_cents, in_stock FROM competitor_prices WHERE day = ${trackingDay};
  UPDATE competitor_prices ${change} AND day = ${trackingDay};
  INSERT INTO market_index
    SELECT day, sku, round(avg(seen.price_cents)), products.price_cents
    FROM competitor_prices seen JOIN products USING (sku) WHERE day = ${trackingDay} GROUP BY sku`;

const lowestHosePrice = "(SELECT min(price_cents) FROM competitor_prices WHERE sku = 'HOSE-20')";
const newestProject = "id = (SELECT max(id) FROM projects)";

play(import.meta.url, {
  morning: `
    INSERT INTO sales SELECT date(day, '+1 day'), sku, units, revenue_cents FROM sales
      WHERE day = (SELECT max(day) FROM sales);
    INSERT INTO recommendations (sku, kind, title, margin_gain_cents) VALUES
      ('HOSE-20', 'reorder', 'Reorder hoses before the weekend', 52000),
      ('SPADE-1', 'price', 'Raise the price of the spade', 9000),
      ('PAN-28', 'range', 'Add a larger frying pan', 31000);
    INSERT INTO refreshes (day) SELECT max(day) FROM sales`,
  cut: track("SET price_cents = price_cents - 300 WHERE sku = 'HOSE-20' AND retailer = 'Northmart'"),
  follow: track(`SET price_cents = ${lowestHosePrice} WHERE sku = 'HOSE-20' AND retailer = 'Pricebarn'`),
  stockout: track("SET in_stock = 0 WHERE sku = 'PAN-28'"),
  "create-project": "INSERT INTO projects (remit, title) VALUES ('garden', 'Summer hose order')",
  "finalise-order": `UPDATE projects SET order_finalised_at = datetime(), order_cost_cents = 850000 WHERE ${newestProject}`,
  "close-project": `UPDATE projects SET status = 'closed' WHERE ${newestProject}`,
  "reopen-project": `UPDATE projects SET status = 'open' WHERE ${newestProject}`,
  "stop-tracking": "UPDATE workspace SET price_tracking = 0",
});
