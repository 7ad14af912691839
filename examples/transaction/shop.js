// An event that goes out only if the app's transaction commits: the app writes it as a row, and Wakeline reads the table.
import { createSqlSource, createWakeline } from "wakeline";

export const SCHEMA = `
  CREATE TABLE customers (id TEXT PRIMARY KEY, joined_at TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP);
  CREATE TABLE orders (id INTEGER PRIMARY KEY, customer TEXT NOT NULL, is_paid INTEGER NOT NULL DEFAULT 0);
  CREATE TABLE outbox (id INTEGER PRIMARY KEY AUTOINCREMENT, order_id INTEGER NOT NULL, customer TEXT NOT NULL);
`;

export async function openShop(db, dataDir) {
  const wakeline = createWakeline({
    dataDir,
    source: createSqlSource({
      type: "sqlite",
      path: db.name,
      member: "SELECT joined_at AS since FROM customers WHERE id = :subject",
      scopes: { customer: "SELECT id FROM customers WHERE id = :subject" },
      tools: {
        get_order: {
          description: "Read an order",
          input: { orderId: "integer" },
          query: "SELECT id AS orderId, customer, is_paid AS isPaid FROM orders WHERE id = :orderId",
          scope: { customer: "customer" },
        },
      },
      events: {
        "order.paid": {
          description: "An order was paid",
          tool: "get_order",
          detect: {
            mode: "append",
            query: "SELECT id, order_id AS orderId, customer FROM outbox",
            key: "id",
            cursor: "id",
          },
          payload: { orderId: "integer" },
          scope: { customer: "customer" },
        },
      },
    }),
  });
  await wakeline.start();

  const pay = db.transaction((orderId, charge) => {
    db.prepare("UPDATE orders SET is_paid = 1 WHERE id = ?").run(orderId);
    db.prepare("INSERT INTO outbox (order_id, customer) SELECT id, customer FROM orders WHERE id = ?").run(
      orderId,
    );
    // If this throws, the event is rolled back with the rest.
    charge();
  });
  return { wakeline, pay };
}
