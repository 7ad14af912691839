import assert from "node:assert/strict";
import { test } from "node:test";
import { createSqlSource } from "../../src/source/sql/source.ts";
import { eachDatabase } from "../support/databases.ts";

eachDatabase(
  ({ create }) => {
    test("setting source.timeZone does not change who a member is", async (t) => {
      const { address } = await create(
        t,
        `CREATE TABLE users (id INTEGER PRIMARY KEY, moment TIMESTAMP NULL, wall DATETIME);
      INSERT INTO users VALUES (1, '2026-03-01 12:00:00', '2026-03-01 12:00:00')`,
      );
      async function since(column, timeZone) {
        const member = `SELECT ${column} AS since FROM users WHERE id = :subject`;
        const source = createSqlSource({ ...address, member, timeZone });
        t.after(() => source.close());
        return (await source.isMember("1")).since;
      }
      for (const column of ["moment", "wall"]) {
        assert.match(await since(column, undefined), /^2026-03-01/);
        assert.equal(await since(column, "Europe/Istanbul"), await since(column, undefined));
      }
    });
  },
  ["mysql"],
);
