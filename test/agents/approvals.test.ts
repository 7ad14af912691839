import assert from "node:assert/strict";
import { test } from "node:test";
import { DAY, SECOND } from "../../src/runtime/clock.ts";
import { callTool, reply, TOKENS, textOf } from "../support/app-api.ts";
import { openForum } from "../support/forum.ts";
import { startApiSite } from "../support/site.ts";
import { until } from "../support/wait.ts";

const DECIDE = "/connections/decide";
const idIn = (result) => /"(apr_[\w-]+)"/.exec(textOf(result))[1];
const statusOf = async (client, id) =>
  (await callTool(client, "approval_status", { id })).structuredContent.calls[0];

/** Ada and Bob are signed in, and Ada's assistant asks first. */
async function open(t) {
  const site = await startApiSite(t, {
    edit: ({ tools }) => Object.assign(tools.add_note, { link: "https://desk.example/tickets/{id}" }),
  });
  site.db.exec("INSERT INTO tickets VALUES (1, 1, 1, 'Hers', 0), (2, 2, 2, 'His', 0)");
  const signIn = async (subject) => {
    const visitor = site.visitor();
    const page = () => visitor.open(`${site.url}/connections`);
    await (await page()).submit("/sign-in/token", { token: TOKENS[subject] });
    return { visitor, page };
  };
  const key = site.wakeline().createKey("1", { ask: true, label: "Helper" });
  const agent = site.mcp(key);
  const [ada, bob] = [await signIn("1"), await signIn("2")];
  return {
    site,
    key,
    agent,
    ada,
    bob,
    ask: async (text, id = 1) => idIn(await callTool(agent, "add_note", { id, text })),
    decide: async (call, decision) => (await ada.page()).submit(DECIDE, { call, decision }),
    notes: () =>
      site.app.requests
        .filter(({ method }) => method === "POST")
        .map(({ body, user }) => [user, body.note.text]),
  };
}

test("a tool that asks does nothing until its person approves, and then runs once as them", async (t) => {
  const { site, agent, ada, notes } = await open(t);
  const text = "<script>alert(1)</script>\nSecond line\u202e";
  const result = await callTool(agent, "add_note", { id: 1, text });
  assert.match(
    textOf(result),
    /^Error: Waiting for approval: nothing was done yet.* https:\/\/events\.example\/connections/,
  );
  const id = idIn(result);
  assert.equal(idIn(await callTool(agent, "add_note", { text, id: "1" })), id);
  await site.pass(5 * SECOND);
  assert.deepEqual([notes(), (await statusOf(agent, id)).state], [[], "waiting"]);

  const page = await ada.page();
  assert.match(page.text, /Helper asks to: Add a note .*<script>alert\(1\)<\/script> Second line\[U\+202E\]/);
  assert.ok(
    page.source.includes('<a href="https://desk.example/tickets/1">') && !page.source.includes("<script"),
  );
  assert.equal(page.source.match(/value="approve"/g).length, 1);
  const clicks = await Promise.all([1, 2, 3].map(() => page.submit(DECIDE, { decision: "approve" })));
  for (const after of clicks) assert.match(after.text, /Done: Add a note/);
  await site.pass(5 * SECOND);
  assert.deepEqual(notes(), [[1, text]]);
  const { state, result: said } = await statusOf(agent, id);
  assert.deepEqual([state, said], ["done", '{"done":true,"status":204}']);
});

test("a call that is declined, alone or with all, or that has expired, never runs", async (t) => {
  const { site, agent, ada, ask, decide, notes } = await open(t);
  const ids = [await ask("One"), await ask("Two"), await ask("Three")];
  const stale = await ada.page();
  assert.match((await decide(ids[0], "decline")).text, /Declined: Add a note/);
  assert.match((await decide([], "decline all")).text, /Declined 2 changes/);
  ids.push(await ask("Four"));
  site.clock.jump(3 * DAY);
  for (const call of ids) await stale.submit(DECIDE, { call, decision: "approve" });
  await site.pass(5 * SECOND);
  const { calls } = (await callTool(agent, "approval_status")).structuredContent;
  assert.deepEqual(
    calls.map(({ state }) => state),
    ["expired", "declined", "declined", "declined"],
  );
  assert.deepEqual(notes(), []);
  assert.doesNotMatch((await ada.page()).text, /Waiting for your approval/);
});

test("at most 50 calls wait, and the next is refused without pushing one out", async (t) => {
  const { agent, ask } = await open(t);
  const first = await ask("Note 0");
  for (let n = 1; n < 50; n++) await ask(`Note ${n}`);
  assert.match(
    textOf(await callTool(agent, "add_note", { id: 1, text: "More" })),
    /^Error: Nothing was done\. 50 calls wait/,
  );
  assert.equal(await ask("Note 0"), first);
});

test("nobody else, and nothing that an agent holds, can see or approve a call", async (t) => {
  const { site, key, ada, bob, ask, notes } = await open(t);
  const call = await ask("Private words");
  const other = site.mcp(site.wakeline().createKey("2", { ask: true }));
  await callTool(other, "add_note", { id: 2, text: "His own" });
  const his = await bob.visitor.open(`${site.url}/connections?call=${call}`);
  assert.doesNotMatch(his.text, /Private words|Helper/);
  assert.equal((await his.submit(DECIDE, { call, decision: "approve" })).status, 404);
  await his.submit(DECIDE, { decision: "decline all" });
  const sibling = site.mcp(site.wakeline().createKey("1", { ask: true }));
  for (const client of [other, sibling])
    assert.match(textOf(await callTool(client, "approval_status", { id: call })), /no such call/);

  const hers = await ada.page();
  assert.equal(
    (await hers.submit(DECIDE, { decision: "approve" }, { origin: "https://evil.example" })).status,
    403,
  );
  // With a form of its own, the agent's key is neither a sign-in nor a token of the app's.
  const robot = site.visitor();
  const signIn = await robot.open(`${site.url}/connections`, { headers: { authorization: `Bearer ${key}` } });
  await signIn.submit("/sign-in/token", { token: key });
  const body = new URLSearchParams({
    call,
    decision: "approve",
    formToken: /name="formToken" value="([^"]+)/.exec(signIn.source)[1],
  });
  const tried = await robot.open(site.url + DECIDE, {
    method: "POST",
    body,
    headers: { authorization: `Bearer ${key}` },
  });
  assert.match(tried.text, /Sign in/);
  await site.pass(5 * SECOND);
  assert.deepEqual(notes(), []);
  assert.match((await ada.page()).text, /Private words/);
});

test("an approved call runs only if its connection, its tool and its person still stand", async (t) => {
  const changes = {
    "no tool": async ({ ada }) =>
      (await (await ada.page()).follow("Change")).submit("/connections/change", { writes: "off" }),
    ended: async ({ ada }) => (await (await ada.page()).follow("End connection")).submit("/connections/end"),
    left: ({ site }) => site.db.exec("DELETE FROM users WHERE id = 1"),
  };
  for (const [what, change] of Object.entries(changes)) {
    const desk = await open(t);
    await desk.ask("Late");
    const page = await desk.ada.page();
    await change(desk);
    await page.submit(DECIDE, { decision: "approve" });
    await desk.site.pass(5 * SECOND);
    assert.deepEqual(
      [desk.notes(), (await desk.site.admin.calls({ state: "writes" })).map(({ outcome }) => outcome)],
      [[], ["refused"]],
      what,
    );
  }
});

test("an approved call waits out an app that cannot take it, and is not repeated once it may have", async (t) => {
  const { site, agent, ask, decide, notes } = await open(t);
  const [patient, unclear] = [await ask("Patient"), await ask("Unclear")];
  site.app.intercept = ({ url }) => url === "/me" && 503;
  assert.match((await decide(patient, "approve")).text, /You have approved this.* The app was not answering/);
  assert.equal((await statusOf(agent, patient)).state, "approved");
  await site.restart();
  site.app.intercept = () => {};
  await until(() => site.pass(SECOND).then(async () => (await statusOf(agent, patient)).state === "done"));

  site.app.intercept = ({ method }) => method === "POST" && 502;
  assert.match((await decide(unclear, "approve")).text, /May have happened/);
  await site.pass(DAY);
  assert.deepEqual(notes(), [
    [1, "Patient"],
    [1, "Unclear"],
  ]);
});

test("approved calls keep their order, and one that is declined while it is being tried is not tried again", async (t) => {
  const { site, agent, ada, ask, decide, notes } = await open(t);
  const [first, second, regretted] = [await ask("First"), await ask("Second"), await ask("Regretted")];
  site.app.intercept = ({ method }) => method === "POST" && 429;
  await decide(first, "approve");
  site.app.intercept = () => {};
  site.app.requests.length = 0;
  site.clock.jump(SECOND);
  await decide(second, "approve");
  await until(() => site.pass(SECOND).then(() => notes().length === 2));

  const page = await ada.page();
  const seen = [];
  site.app.intercept = async ({ method }) => {
    if (method !== "POST") return;
    seen.push(
      (await statusOf(agent, regretted)).state,
      (await page.submit(DECIDE, { decision: "decline" })).text,
    );
    return 429;
  };
  await page.submit(DECIDE, { decision: "approve" });
  await site.pass(DAY);
  assert.match(seen.join(), /^sending,.*Being sent: Add a note/);
  assert.equal((await statusOf(agent, regretted)).state, "declined");
  assert.deepEqual(
    notes().map(([, text]) => text),
    ["First", "Second", "Regretted"],
  );
});

test("Changes made as you names the item, links it, and gives the reason in words", async (t) => {
  const { site, ada } = await open(t);
  const agent = site.mcp(site.wakeline().createKey("1", { act: true }));
  site.app.intercept = ({ method }, response) =>
    method === "POST" && reply(response, { message: "It is <b>locked</b>" }, 403);
  await callTool(agent, "add_note", { id: 1, text: "No" });
  const { text, source } = await ada.page();
  assert.match(
    text,
    /Add note.*Refused.*The app does not allow you to do this\. It said: It is <b>locked<\/b>/,
  );
  assert.ok(source.includes('href="https://desk.example/tickets/1"'));
  assert.doesNotMatch(text, /POST|HTTP/);
});

test("a key can go from allowed to asking, and never back", async (t) => {
  const { site, ada, notes } = await open(t);
  const agent = site.mcp(site.wakeline().createKey("1", { act: true }));
  const change = async (fields) =>
    (await (await ada.page()).follow("Change")).submit("/connections/change", fields);
  await change({ writes: "ask", act: "as above: add_note" });
  for (const fields of [{ writes: "allow", act: "as above: add_note" }, { act: "add_note" }]) {
    await change(fields);
    assert.match(textOf(await callTool(agent, "add_note", { id: 1, text: "Hello" })), /Waiting for approval/);
  }
  assert.deepEqual(notes(), []);
});

test("tools in code and upstream ask too, and only a connection that asks is offered approval_status", async (t) => {
  for (const kind of ["code", "upstream"]) {
    const forum = await openForum(t, { kind });
    const [asking, allowed] = [forum.connect(1, { ask: true }), forum.connect(2)];
    assert.match(textOf(await asking.say(1, "Hello")), /Waiting for approval/);
    assert.deepEqual(forum.comments(), []);
    const offered = await Promise.all(
      [asking, allowed].map(async (one) => (await one.toolNames()).includes("approval_status")),
    );
    assert.deepEqual(offered, [true, false]);
  }
});

test("the instructions say whom the agent acts as, and what waiting for approval means", async (t) => {
  const forum = await openForum(t, { name: "Forum" });
  const instructionsOf = async (rights) =>
    (await forum.connect(2, rights).call("server/discover")).instructions;
  assert.match(
    await instructionsOf({ act: true }),
    /^You act as the Forum user "Ben" with id "2".*"waiting for approval" has not happened/,
  );
  assert.doesNotMatch(await instructionsOf({}), /approval/);
});
