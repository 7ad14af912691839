import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { chmodSync, existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { createRig, oneEvent } from "../detect/rig.ts";
import { eachDatabase } from "../support/databases.ts";
import { tempFolder } from "../support/folder.ts";

const hasLocales = existsSync("/usr/share/i18n/locales/de_DE") || process.env.WAKELINE_TEST_STRICT === "1";

// The server finds the locales that are compiled here through its environment.
const locales = tempFolder();
for (const folder of [dirname(locales), locales]) chmodSync(folder, 0o755);

const DIFF = {
  mode: "diff",
  query: "SELECT * FROM fees",
  key: "price",
  changes: { new: "added", gone: "removed", paid: { field: "owed", to: 0 } },
};
const PAYLOAD = { price: "number", owed: "integer", shown: "string" };

eachDatabase(
  ({ create }) => {
    for (const [locale, amount, shown] of [
      ["C", 1234.5, /^\$1,234\.50$/],
      ["de_DE", 1234.5, /^1\.234,50 €$/],
      ["is_IS", 1234, /^1\.234 kr$/],
      ["ar_KW", 1.234, /1\.234/],
    ] as const) {
      const skip = locale !== "C" && !hasLocales && "needs Debian's locales";

      async function createFees(t) {
        if (locale !== "C" && !existsSync(join(locales, locale)))
          execFileSync("localedef", ["-f", "UTF-8", "-i", locale, join(locales, locale)]);
        const db = await create(t, "CREATE TABLE fees (price money, owed money, shown money)");
        const name = db.address.url.split("/").at(-1);
        await db.exec(`ALTER DATABASE ${name} SET lc_monetary = '${locale}'; SET lc_monetary = '${locale}'`);
        return db;
      }

      test(`${locale}: money is its amount in a number field, as a key, and in a rule`, {
        skip,
      }, async (t) => {
        const db = await createFees(t);
        const open = () => oneEvent(db, DIFF, { payload: PAYLOAD });
        const rig = createRig(t, open());
        await rig.sweep();
        await db.exec(`INSERT INTO fees VALUES (${amount}, 2000, ${amount})`);
        const [added] = await rig.sweep();
        assert.deepEqual([added?.price, added?.owed], [amount, 2000]);
        assert.match(added.shown, shown);
        const [located] = await rig.source.events["item.changed"].detect.locate([[added.shown]]);
        assert.equal(located.price, amount);

        await db.exec(`UPDATE fees SET owed = 0; INSERT INTO fees VALUES (${-amount}, -3)`);
        const changes = async () =>
          (await rig.settle()).map(({ change, price, owed }) => [change, price, owed]).sort();
        assert.deepEqual(await changes(), [
          ["new", -amount, -3],
          ["paid", amount, 0],
        ]);
        await db.exec("DELETE FROM fees WHERE shown IS NULL");
        await rig.restart(open());
        assert.deepEqual(await changes(), [["gone", -amount, -3]]);
      });

      test(`${locale}: a tool is given money as a number or as it was shown`, { skip }, async (t) => {
        const db = await createFees(t);
        await db.exec(`INSERT INTO fees VALUES (${amount}, 0, ${amount}), (${amount * 10}, 0, 0)`);
        async function call(where, type, value) {
          const query = `SELECT price, shown FROM fees WHERE ${where}`;
          const read = { description: "x", scope: "everyone", input: { value: type }, query };
          const source = oneEvent(db, DIFF, { payload: PAYLOAD }, { tools: { read } });
          t.after(() => source.close());
          const rows = [];
          for await (const page of source.tools.read.run({ value }, { subject: null })) rows.push(...page);
          return rows;
        }
        const found = await call("price = :value", "number", amount);
        assert.deepEqual(
          found.map(({ price }) => price),
          [amount],
        );
        assert.match(found[0].shown, shown);
        assert.deepEqual(await call("price + owed <= :value", "number", amount), found);
        assert.deepEqual(await call("price::numeric = :value", "number", amount), found);
        assert.deepEqual(await call("price = :value", "string", String(amount)), found);
        assert.deepEqual(await call("price = :value", "string", found[0].shown), found);
        await assert.rejects(call("misspelt = :value", "number", amount), /misspelt/);
      });
    }
  },
  ["postgres"],
  { env: { LOCPATH: locales } },
);
