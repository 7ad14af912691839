import assert from "node:assert/strict";
import { test } from "node:test";
import { openStore } from "../../src/store/open.ts";
import { tempFolder } from "../support/folder.ts";

test("a lock that stays taken is waited for once, and again only after it has been free", (t) => {
  const folder = tempFolder();
  const [store, other] = [openStore(folder, { lockWaitMs: 20 }), openStore(folder)];
  t.after(() => [store.close(), other.close()]);
  const lockWaitMs = () => store.db.pragma("busy_timeout", { simple: true });

  other.transaction(() => {
    for (let tries = 0; tries < 2; tries++)
      assert.throws(() => store.transaction(() => {}), { code: "SQLITE_BUSY" });
    assert.equal(lockWaitMs(), 0);
  });
  store.transaction(() => {});
  assert.equal(lockWaitMs(), 20);
});
