import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { createKey } from "../../../src/auth/keys.ts";
import { loadConfig } from "../../../src/config/load.ts";
import { ANSWER_LIFE_MS } from "../../../src/feed/access/access.ts";
import { openCore } from "../../../src/operator/open-core.ts";
import { openStore } from "../../../src/store/open.ts";
import { mcpClient } from "../client.ts";
import { tempFolder } from "../folder.ts";
import { runCli, startServer, writeConfig } from "../server.ts";
import { eventually } from "./app-process.ts";

/**
 * Has `init` recognise a real app's database, or without an `address` write `preset` for none, with `variables` filled
 * in. Links each of `tokens` (name → token) and serves the result, with `settings` added. Everybody's key may act,
 * and everybody follows every event type from the start.
 */
export async function servePreset(
  t,
  { address = undefined, preset = "", variables = {}, url, tokens, settings = {} },
) {
  const folder = tempFolder();
  const which = address ? ["--from", address.path ?? address.url] : ["--preset", preset];
  const init = await runCli(["init", ...which, "--url", url], { cwd: folder });
  assert.equal(init.code, 0, init.stderr);
  const all = { DATABASE_URL: address?.url, ...variables };
  const written = readFileSync(join(folder, "config.json"), "utf8");
  const config = JSON.parse(written.replace(/\$\{(\w+)\}/g, (_, name) => all[name]));
  writeConfig(folder, { ...config, ...settings });

  const keys = await linkAll(folder, tokens);
  const server = await startServer(t, folder);
  const clientOf = (name) => mcpClient(server.endpoint, keys[name]);
  const starts = {};
  for (const name of Object.keys(keys)) {
    starts[name] = {};
    for (const event of await clientOf(name).eventNames())
      starts[name][event] = (await clientOf(name).poll(event)).cursor;
  }

  /** The `data` of every event of one type that a person gets, from the start. A replay is judged by today's access. */
  async function replay(name, event, args = {}) {
    const all = [];
    for (let page = { cursor: starts[name][event], hasMore: true }; page.hasMore; ) {
      page = await clientOf(name).poll(event, page.cursor, { arguments: { includeOwn: true, ...args } });
      all.push(...page.events.map(({ data }) => data));
    }
    return all;
  }

  const call = (name, tool, input) => clientOf(name).call("tools/call", { name: tool, arguments: input });
  async function succeed(name, tool, input) {
    const { isError, content, structuredContent } = await call(name, tool, input);
    assert.ok(!isError, `${name} called ${tool}: ${content[0].text}`);
    return structuredContent;
  }

  return {
    folder,
    config,
    server,
    clientOf,
    replay,
    succeed,
    /** Waits until a person has this many of an event. */
    waitFor: (name, event, count, args = {}) =>
      eventually(async () => {
        const all = await replay(name, event, args);
        return all.length >= count && all;
      }, `${name} has ${count} of ${event}`),
    /** Everything that a person gets, one sorted line each. */
    async linesOf(name, describe) {
      const lines = [];
      for (const event of Object.keys(starts[name]))
        lines.push(...(await replay(name, event)).map((data) => `${event} ${describe(data)}`));
      return lines.sort();
    },
    /** Calls an event's tool as an agent would: with those of its fields that the tool takes. */
    async readDetail(name, data) {
      const { tools } = await clientOf(name).call("tools/list");
      const { properties } = tools.find((tool) => tool.name === data.tool).inputSchema;
      const input = Object.entries(data).filter(([field]) => field in properties);
      return succeed(name, data.tool, Object.fromEntries(input));
    },
    /** The text of a call that must fail. */
    async refusal(name, tool, input) {
      const { isError, content } = await call(name, tool, input);
      assert.ok(isError, `${name} called ${tool}: ${content[0].text}`);
      return content[0].text;
    },
  };
}

/** The same for Gitea with no database, whose webhook it sets. */
export async function serveByHook(t, gitea, tokens, settings = {}) {
  const variables = { GITEA_HOOK_SECRET: "a secret for the hook" };
  const wakeline = await servePreset(t, { preset: "gitea", variables, url: gitea.url, tokens, settings });
  await gitea.addHook(wakeline.server, variables.GITEA_HOOK_SECRET);
  return wakeline;
}

/** What `accounts link` and `keys create --act` do, in this process, since a command for each would be slow. */
async function linkAll(folder, tokens) {
  const { core, close } = await openCore(loadConfig(join(folder, "config.json")), openStore);
  const keys = {};
  for (const [name, token] of Object.entries(tokens)) {
    const identity = await core.accounts.identify(token);
    const member = identity && (await core.members.ownerOf(identity));
    assert.ok(member, `${name} is a member, and the app takes their token`);
    core.accounts.link(identity, member, { token });
    keys[name] = createKey(core.connections, { role: "subject", subject: identity.subject, acts: "all" }).key;
  }
  await close();
  return keys;
}

/** Has a running server take another `source`. */
export async function moveTo({ folder, server }, source) {
  const config = JSON.parse(readFileSync(join(folder, "config.json"), "utf8"));
  writeConfig(folder, { ...config, source });
  const { code, stdout, stderr } = await server.cli("reload");
  assert.equal(code, 0, stderr);
  assert.match(stdout + stderr, /found another way/);
}

/** Compares what each person gets from Wakeline with what the app shows them. */
export async function assertAgreement(names, fromWakeline, fromApp) {
  await untilAskedAgain();
  const [actual, expected] = [{}, {}];
  // One at a time, since these apps serve one request at a time, and a request that waits too long is no answer.
  for (const name of names) {
    const lines = await Promise.all([fromWakeline(name), fromApp(name)]);
    [actual[name], expected[name]] = lines.map((some) => some.sort());
  }
  assert.deepEqual(actual, expected);
  const sizes = new Set(Object.values(expected).map((lines) => lines.length));
  assert.ok(sizes.size > 1, "some people may read more than others");
  return expected;
}

async function findings(folder, flags) {
  const { stdout, stderr } = await runCli(["check", "--json", ...flags], { cwd: folder });
  assert.ok(stdout, stderr);
  return JSON.parse(stdout)
    .sections.filter(({ title }) => title !== "Public URL")
    .flatMap(({ findings }) => findings);
}

/** What `check` finds that is not in order, as "status: text remedy" lines. */
export async function complaints(folder, ...flags) {
  return (await findings(folder, flags))
    .filter(({ status, step }) => status !== "ok" && step !== "sample")
    .map(({ status, text, remedy = "" }) => `${status}: ${text} ${remedy}`);
}

/** With a config whose database is not its API's: `check` fails, and a person would get no event that matches `secret`. */
export async function assertConfirmsNothing(folder, subject, secret: RegExp) {
  const all = await findings(folder, ["--subject", String(subject)]);
  assert.match(all.find(({ step }) => step === "database").text, /belongs to another database/);
  const samples = all.filter(({ step, text }) => step === "sample" && secret.test(text));
  assert.ok(samples.length > 0, "check has tried such an event");
  for (const { text } of samples) assert.match(text, /would not get/);
}

/** For a moment after a change in the app, an event may still leave on the yes that came before it. */
export const untilAskedAgain = () => sleep(ANSWER_LIFE_MS + 50);
