import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import Database from "better-sqlite3";
import { openShop, SCHEMA } from "../../examples/transaction/shop.js";
import { mcpClient } from "../support/client.ts";
import { tempFolder } from "../support/folder.ts";

test("an event goes out only if its transaction commits, and also if Wakeline was not running then", async (t) => {
  const [dataDir, db] = [tempFolder(), new Database(join(tempFolder(), "shop.db"))];
  db.exec(
    `${SCHEMA} INSERT INTO customers (id) VALUES ('ada'), ('ben');
 INSERT INTO orders (id, customer) VALUES (1, 'ada'), (2, 'ada'), (3, 'ben'), (4, 'ada')`,
  );
  const first = await openShop(db, dataDir);
  const key = first.wakeline.createKey("ada");
  const ada = ({ wakeline }) => mcpClient("http://127.0.0.1/mcp", key, { fetch: wakeline.fetch });
  const { cursor } = await ada(first).poll("order.paid");

  assert.throws(() => first.pay(1, () => assert.fail("The card was declined")), /declined/);
  for (const id of [2, 3]) first.pay(id, () => {});
  await first.wakeline.sweep();
  await first.wakeline.stop();
  first.pay(4, () => {});

  const second = await openShop(db, dataDir);
  t.after(second.wakeline.stop);
  const { events } = await ada(second).poll("order.paid", cursor);
  assert.deepEqual(
    events.map(({ data }) => data.orderId),
    [2, 4],
  );
});
