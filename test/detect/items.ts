import assert from "node:assert/strict";
import { createRig, numbers, oneEvent } from "./rig.ts";

export const NAME = "item.changed";
export const byId = { mode: "append", query: "SELECT * FROM items", key: "id", cursor: "id" };
export const open = { ...byId, query: "SELECT id, title FROM items WHERE status = 'open'" };
export const changes = { added: "added", removed: "removed", closed: { field: "status", to: "closed" } };
export const diff = { mode: "diff", query: "SELECT * FROM items", key: "id", changes };
export const summary = (events) => events.map(({ id, change }) => `${id} ${change}`);
export const held = (rig) => rig.holds.list().map(({ count, reason }) => `${count} ${reason}`);

/** A table of items in one kind of database, and a rig that has taken its baseline. */
export function itemsIn({ type, create }) {
  const schema =
    "CREATE TABLE items (id BIGINT PRIMARY KEY, title VARCHAR(40), status VARCHAR(20), team INTEGER);";
  const fill = (count, from = 0) =>
    `INSERT INTO items SELECT n + ${from}, 't', 'open', 1 FROM ${numbers(type, count)};`;
  async function begin(t, detect, rows, event = {}, config = {}) {
    const db = await create(t, schema + rows);
    const rig = createRig(t, oneEvent(db, detect, event, config));
    assert.deepEqual(await rig.sweep(), []);
    const after = async (sql) => {
      await db.exec(sql);
      return rig.sweep();
    };
    return { db, rig, after, table: rig.source.events[NAME].detect.table };
  }
  return { schema, fill, begin };
}
