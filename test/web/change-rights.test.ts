import assert from "node:assert/strict";
import { createServer } from "node:http";
import { test } from "node:test";
import { createMcpHandler, McpServer } from "@modelcontextprotocol/server";
import { H3 } from "h3";
import { toNodeHandler } from "h3/node";
import { MINUTE } from "../../src/runtime/clock.ts";
import { TOKENS } from "../support/app-api.ts";
import { listen } from "../support/identity.ts";
import { registerClient } from "../support/oauth.ts";
import { serveSite, startApiSite } from "../support/site.ts";
import { createVisitor } from "../support/visitor.ts";

const UPSTREAM_TOOLS = { search: true, browse: true, assign: false, erase: false };

/** Ada, signed in before an upstream server. Each of `outages` begins one, and returns the way to end it. */
async function inFrontOfUpstream(t) {
  const handler = createMcpHandler(() => {
    const server = new McpServer({ name: "tracker", version: "1" });
    for (const [name, readOnlyHint] of Object.entries(UPSTREAM_TOOLS))
      server.registerTool(name, { annotations: { readOnlyHint } }, () => ({ content: [] }));
    return server;
  });
  const serve = toNodeHandler(new H3().all("/**", ({ req }) => handler.fetch(req)));
  let status = 0;
  const server = createServer((req, res) => (status ? res.writeHead(status).end() : serve(req, res)));
  const upstream = { url: `${await listen(t, server)}/mcp`, headers: { Authorization: "Bearer {token}" } };
  const edit = (source) => Object.assign(source, { upstream });
  const site = await serveSite(t, async () => ({ edit }), startApiSite);
  const visitor = createVisitor(fetch, site.url);
  const list = () => visitor.open(`${site.url}/connections`);
  const form = async () => (await list()).follow("Change");
  await (await list()).submit("/sign-in/token", { token: TOKENS[1] });

  const outages = {
    async "the upstream server is down"() {
      status = 502;
      // Its last list is remembered until then.
      await site.restart();
      return async () => {
        status = 0;
      };
    },
    async "the person's token is dead"() {
      status = 401;
      site.app.tokens.delete(TOKENS[1]);
      await site.pass(2 * MINUTE);
      // The first to use it finds out.
      await form();
      return async () => {
        status = 0;
        site.app.tokens.set(TOKENS[1], 1);
        await (await list()).submit("/account/link", { token: TOKENS[1] });
      };
    },
  };
  return {
    site,
    visitor,
    outages,
    form,
    upstreamToolsOf: async (token) =>
      (await site.mcp(token).toolNames()).filter((name) => name in UPSTREAM_TOOLS),
  };
}

const choice = { tool: ["get_ticket", "search"], act: "assign" };

for (const outage of ["the upstream server is down", "the person's token is dead"]) {
  test(`while ${outage}, a connection loses only the tools that are unticked`, async (t) => {
    const { site, visitor, outages, form, upstreamToolsOf } = await inFrontOfUpstream(t);
    const { access_token } = await (await registerClient(site)).connect(visitor, { choice });
    const before = await form();
    let mend = await outages[outage]();
    const during = await form();
    await before.submit("/connections/change");
    await during.submit("/connections/change");
    await mend();
    assert.deepEqual(await upstreamToolsOf(access_token), ["search", "assign"]);
    await during.submit("/connections/change");
    assert.deepEqual(await upstreamToolsOf(access_token), ["search", "assign"]);

    mend = await outages[outage]();
    await (await form()).submit("/connections/change", { act: ["search", "erase"] });
    await mend();
    assert.deepEqual(await upstreamToolsOf(access_token), ["search"]);
  });

  test(`while ${outage}, a key that has every tool is not cut down to those in sight`, async (t) => {
    const { site, outages, form, upstreamToolsOf } = await inFrontOfUpstream(t);
    const key = site.wakeline().createKey("1", { act: true });
    const before = await form();
    const mend = await outages[outage]();
    const saved = await before.submit("/connections/change");
    const during = await form();
    await mend();
    assert.deepEqual(await upstreamToolsOf(key), Object.keys(UPSTREAM_TOOLS));
    for (const { text } of [saved, during]) assert.match(text, /cannot be changed right now/);
  });
}

test("a key that names its tools can lose one of ours while the upstream server is down", async (t) => {
  const { site, outages, form } = await inFrontOfUpstream(t);
  const key = site.wakeline().createKey("1", { tools: ["get_ticket", "get_me", "assign"] });
  const mend = await outages["the upstream server is down"]();
  const during = await form();
  assert.doesNotMatch(during.source, /name="act" value="get_/);
  await during.submit("/connections/change", { tool: "get_ticket" });
  await mend();
  assert.deepEqual(await site.mcp(key).toolNames(), ["get_ticket", "assign", "wait_for_events"]);
});

test("connecting again while the upstream server is down keeps the tools that the client read", async (t) => {
  const { site, visitor, outages, upstreamToolsOf } = await inFrontOfUpstream(t);
  const client = await registerClient(site);
  await client.connect(visitor, { choice });
  const mend = await outages["the upstream server is down"]();
  assert.match((await visitor.open(client.authorizeUrl())).text, /Assign It may do this now/);
  const { access_token } = await client.connect(visitor);
  await mend();
  assert.deepEqual(await upstreamToolsOf(access_token), ["search"]);
});
