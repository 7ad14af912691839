import assert from "node:assert/strict";
import { test } from "node:test";
import { loadConfig } from "../../src/config/load.ts";
import { openSource } from "../../src/config/source.ts";
import { silentLogger } from "../../src/runtime/logger.ts";
import { configFile } from "../support/config-file.ts";

const MAKER = "async ({ z, options }) => ({ events: { [options.name]: { payload: z.object({}) } } })";

function open(name, code) {
  const source = { type: "module", path: name, options: { name: "made" } };
  const config = loadConfig(configFile({ source }, code === undefined ? {} : { [name]: code }));
  return openSource(config.source, { logger: silentLogger });
}

for (const [form, name, code] of [
  ["an ES module's function", "a #1.mjs", `export default ${MAKER}`],
  ["an ES module's object", "a.mjs", "export default { events: { made: {} } }"],
  ["CommonJS", "a.cjs", `module.exports = ${MAKER}`],
  ["CommonJS compiled from an ES module", "a.cjs", `exports.__esModule = true; exports.default = ${MAKER}`],
]) {
  test(`loads ${form}`, async () => assert.deepEqual(Object.keys((await open(name, code)).events), ["made"]));
}

test("a module that is missing, throws or exports something else is named", async () => {
  await assert.rejects(open("a.mjs"), { name: "UsageError", message: /a\.mjs does not exist/ });
  await assert.rejects(open("a.mjs", "throw new Error('no token')"), /a\.mjs failed to load: no token/);
  await assert.rejects(
    open("a.mjs", "export const source = {}"),
    /default export of .*a\.mjs must be a Source/,
  );
});
