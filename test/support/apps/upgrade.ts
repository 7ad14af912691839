import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { gunzipSync } from "node:zlib";
import { mcpClient } from "../client.ts";
import { tempFolder } from "../folder.ts";
import { runCli, startServer, writeConfig } from "../server.ts";
import { eventually } from "./app-process.ts";

export const RELEASED_CONFIGS = "test/fixtures/presets-0.2.0.json.gz";

/**
 * Runs a preset as it was released, stops, and goes on with today's. Each step acts in the app and returns the
 * "event title" lines that it should cause. The released build does the first part if RELEASED names its file, and
 * otherwise today's does, with the config that the released one printed.
 */
export async function assertUpgrade(t, { config, token, steps: [whileReleased, whileStopped, afterwards] }) {
  const [cwd, bin] = [tempFolder(), process.env.RELEASED];
  const { api, ...address } = config.source;
  const printed = JSON.parse(gunzipSync(readFileSync(RELEASED_CONFIGS)))[`${config.preset} ${address.type}`];
  // The released build sent every title. Today's needs to be told that it may.
  for (const { payload } of Object.values(printed.source.events))
    payload.title = { type: "string", withItem: true };
  const source = { ...printed.source, ...address, api: { ...printed.source.api, ...api } };
  writeConfig(cwd, bin ? config : { ...printed, source });
  const cli = async (args, input = "") => (await runCli(args, { cwd, bin, input })).stdout.trim();
  const key = await cli(["keys", "create", "--subject", await cli(["accounts", "link"], token)]);
  const released = await startServer(t, cwd, { bin });
  const client = mcpClient(released.endpoint, key);

  const cursors = {};
  for (const name of await client.eventNames()) cursors[name] = (await client.poll(name)).cursor;
  const [seen, expected] = [[], []];
  async function expect(lines) {
    expected.push(...lines);
    await eventually(async () => {
      for (const name of Object.keys(cursors)) {
        const { events, cursor, truncated } = await client.poll(name, cursors[name]);
        assert.ok(!truncated, name);
        cursors[name] = cursor;
        seen.push(...events.map(({ data }) => `${name} ${data.title}`));
      }
      return seen.length >= expected.length;
    }, `all of ${expected}`);
    assert.deepEqual(seen.toSorted(), expected.toSorted());
  }

  await expect(await whileReleased());
  await released.stop();
  const missed = await whileStopped();
  writeConfig(cwd, config);
  const upgraded = await startServer(t, cwd, { port: released.port });
  await expect(missed);
  await expect(await afterwards());
  assert.doesNotMatch(upgraded.log(), /"level":"error"|"msg":"[^"]*held|does not run/);
  await upgraded.stop();
}
