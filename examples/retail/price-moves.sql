-- Every competitor move of the last two weeks of tracking. A move makes its event when it first appears here.
WITH recent AS (
  SELECT date(max(day), '-14 days') AS since FROM competitor_prices
),
prices AS (
  SELECT day, sku, retailer, price_cents, in_stock,
         lag(price_cents) OVER history AS previous_cents,
         lag(in_stock) OVER history AS was_in_stock
  FROM competitor_prices
  WHERE day >= (SELECT since FROM recent)
  WINDOW history AS (PARTITION BY sku, retailer ORDER BY day)
),
cuts AS (
  SELECT * FROM prices WHERE price_cents < previous_cents
),
sides AS (
  SELECT day, sku, market_cents < our_cents AS below,
         lag(market_cents < our_cents) OVER (PARTITION BY sku ORDER BY day) AS was_below
  FROM market_index
  WHERE day >= (SELECT since FROM recent)
),
moves AS (
  SELECT day, sku, retailer, 'cut' AS move, NULL AS leader FROM cuts
  UNION ALL
  SELECT day, sku, retailer, 'stockout', NULL FROM prices WHERE was_in_stock AND NOT in_stock
  UNION ALL
  -- To follow is to match, within three days, a price that another retailer cut to.
  SELECT later.day, later.sku, later.retailer, 'follow', min(earlier.retailer)
  FROM cuts later
  JOIN cuts earlier ON earlier.sku = later.sku AND earlier.retailer <> later.retailer
  WHERE earlier.day < later.day AND earlier.day >= date(later.day, '-3 days')
    AND later.price_cents <= earlier.price_cents
  GROUP BY later.day, later.sku, later.retailer
  UNION ALL
  SELECT day, sku, 'market', 'index_crossed', NULL FROM sides WHERE below <> was_below
)
SELECT day, sku, retailer, move, leader, products.name AS title
FROM moves JOIN products USING (sku)
