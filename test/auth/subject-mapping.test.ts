import assert from "node:assert/strict";
import { test } from "node:test";
import { subjectMapper } from "../../src/auth/sign-in/subject-mapping.ts";
import { createSqlSource } from "../../src/source/sql/source.ts";
import { eachDatabase } from "../support/databases.ts";

eachDatabase((engine) => {
  test("a claim that the database only takes for a member's maps to nobody", async (t) => {
    const { address } = await engine.create(
      t,
      `CREATE TABLE users (id int, email varchar(80), account int);
      INSERT INTO users VALUES (1, 'ada@example.com', 7)`,
    );
    const source = createSqlSource(address);
    t.after(() => source.close());
    for (const [condition, claim, subject] of [
      ["email = :claim", "ada@example.com", "1"],
      ["email = :claim", "ada@exämple.com", undefined],
      ["email = :claim", "ada@example.com ", undefined],
      ["lower(email) = lower(:claim)", "ADA@example.com", "1"],
      ["lower(email) = lower(:claim)", "ada@exämple.com", undefined],
      ["account = :claim", "7", "1"],
      ["account = :claim", "07", undefined],
      ["account = :claim", "7f3a", undefined],
    ]) {
      const mapping = { claim: "name", subjectQuery: `SELECT id AS subject FROM users WHERE ${condition}` };
      const mapSubject = subjectMapper("auth.openid", mapping, source, async (question) => question());
      assert.equal(await mapSubject({ name: claim }), subject, `${condition} with "${claim}"`);
    }
  });
});
