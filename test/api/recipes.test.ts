import assert from "node:assert/strict";
import { test } from "node:test";
import { callTool, openApiDesk, reply, textOf } from "../support/app-api.ts";
import { recipe } from "../support/recipes.ts";

/** A desk with one of the manual's recipes laid over its source. `answer` gets each request but `whoami`. */
async function withRecipe(t, heading, edit = (_tools) => {}) {
  const { tools, api } = recipe(heading);
  const desk = await openApiDesk(t, (source) => {
    Object.assign(source.api, api);
    edit(Object.assign(source.tools, tools));
  });
  const ada = desk.actingAs("1");
  const rig = {
    desk,
    ada,
    answer: (_request, _response) => undefined,
    call: async (name, input) => textOf(await callTool(ada, name, input)),
    sent: () => desk.app.requests.filter(({ url }) => url !== "/me"),
    records: () => desk.admin.calls(),
  };
  desk.app.intercept = (request, response) => request.url !== "/me" && rig.answer(request, response);
  return rig;
}

test("text is returned, and cut with a note", async (t) => {
  const rig = await withRecipe(t, "Text");
  const file = { project: "tools/cli", path: "docs/a b.md" };
  const read = (body, headers) => {
    rig.answer = (_, response) => reply(response, body, 200, headers);
    return callTool(rig.ada, "read_file", file);
  };
  assert.equal(textOf(await read('Notes\n{"id":1}')), 'Notes\n{"id":1}');
  const [{ url, headers }] = rig.sent();
  assert.deepEqual(
    [url, headers.accept, headers["x-api-key"].length > 0],
    ["/projects/tools%2Fcli/files/docs/a%20b.md", "text/plain", true],
  );
  assert.equal(textOf(await read("")), "");
  assert.equal(textOf(await read(`key=${headers["x-api-key"]}`)), "key=[hidden]");
  assert.equal(
    textOf(await read(Buffer.from("Häme", "latin1"), { "content-type": "text/plain; charset=iso-8859-1" })),
    "Häme",
  );
  assert.match(textOf(await read(Buffer.from([137, 80, 0, 1]))), /^Error: .*neither JSON nor text/);
  for (const size of [100_001, 5_000_000]) {
    const { content, structuredContent } = await read("x".repeat(size));
    assert.deepEqual([content[0].text.length, structuredContent.truncated], [100_000, true]);
    assert.match(content[1].text, /cut here, after its first 100,000 characters/);
  }

  const asked = rig.sent().length;
  for (const bad of [{ path: "a/../../b" }, { path: "/etc" }, { project: "a/.." }, { project: "a%2Fb" }])
    assert.match(
      await rig.call("read_file", { ...file, ...bad }),
      /^Error: Invalid arguments\.p.*must be a name/,
    );
  assert.equal(rig.sent().length, asked);
});

test("a list is repeated or joined, and a search with no hits is an empty list", async (t) => {
  const rig = await withRecipe(t, "Lists", (tools) => {
    const { description, get, input } = tools.search_issues;
    tools.titles = { description, get, input, pick: "issues.subject" };
    tools.tag = {
      description,
      input: { tags: { type: "string[]", separator: "|" } },
      get: "/issues.json?tags={tags}",
    };
    tools.set = { description, input: { ids: "integer[]" }, put: "/issues.json", body: { ids: "{ids}" } };
    tools.submit = {
      description,
      input: { ids: "integer[]" },
      post: "/issues.json",
      form: { "id[]": "{ids}" },
    };
  });
  let issues = [{ id: 1, subject: "One" }];
  rig.answer = (_, response) => reply(response, { issues });
  assert.equal(
    await rig.call("search_issues", { labels: ["bug", "a&b"], ids: [1, 2] }),
    '[{"id":1,"title":"One"}]',
  );
  issues = [];
  assert.deepEqual(
    [await rig.call("search_issues", { labels: [] }), await rig.call("titles", {})],
    ["[]", "[]"],
  );
  assert.match(
    await rig.call("tag", { tags: ["a|b"] }),
    /^Error: Invalid arguments\.tags: no item may hold "\|"/,
  );
  await rig.call("set", { ids: [1, 2] });
  await rig.call("submit", { ids: [1, 2] });
  assert.deepEqual(
    rig.sent().map(({ url, body }) => body || url),
    [
      "/issues.json?label=bug&label=a%26b&ids=1%2C2",
      "/issues.json",
      "/issues.json",
      { ids: [1, 2] },
      "id%5B%5D=1&id%5B%5D=2",
    ],
  );
});

test("a form gets the token that was fetched before it, which nobody else sees", async (t) => {
  const rig = await withRecipe(t, "Forms", (tools) => {
    tools.from_page = {
      ...tools.close_issue,
      before: {
        csrf: { get: "/form.html", pick: '$match($, /name="csrf" value="(.+?)"/).groups' },
        seen: { get: "/csrf.json?after={csrf}", pick: "$cookies.visit & $headers.etag" },
      },
      post: "/issues/{issueId}/close/{csrf}",
      headers: { "X-Seen": "{seen}", "X-Reason": "{reason}" },
    };
  });
  const [token, cookie] = ["0123+abcdef/\\", "visit=cookie-0123456789abcdef"];
  let tokenStatus = 200;
  rig.answer = ({ url, body, headers }, response) => {
    if (url === "/form.html")
      return reply(response, '<html><input name="csrf" value="from-the-page"></html>');
    if (!url.startsWith("/csrf.json"))
      return reply(response, { echo: [body, new URLSearchParams(body).get("csrf_token"), headers.cookie] });
    return reply(response, tokenStatus === 200 ? { token } : { message: "Locked" }, tokenStatus, {
      "set-cookie": cookie,
      etag: "7",
    });
  };
  const input = { issueId: 7, reason: "a&csrf_token={csrf}" };
  assert.deepEqual(JSON.parse(await rig.call("close_issue", input)).echo, [
    "reason=a%26csrf_token%3D%7Bcsrf%7D&csrf_token=[hidden]",
    "[hidden]",
    "visit=[hidden]",
  ]);
  const { body, headers } = rig.sent().at(-1);
  assert.deepEqual(
    [Object.fromEntries(new URLSearchParams(body)), headers.cookie],
    [{ reason: input.reason, csrf_token: token }, cookie],
  );

  await rig.call("from_page", input);
  const last = rig.sent().at(-1);
  assert.deepEqual(
    [last.url, last.headers["x-seen"], last.headers["x-reason"]],
    ["/issues/7/close/from-the-page", "cookie-0123456789abcdef7", input.reason],
  );
  assert.equal((await rig.records()).at(-1).detail, "POST /issues/7/close/hidden");
  assert.match(
    await rig.call("from_page", { issueId: 7, reason: "a\r\nX-Api-Key: b" }),
    /^Error: Invalid arguments\.reason: goes in a header/,
  );

  tokenStatus = 403;
  assert.match(
    await rig.call("close_issue", input),
    /^Error: Nothing was done \(the request for \{csrf\}.*Locked.*would fail again/,
  );
  tokenStatus = 502;
  assert.match(await rig.call("close_issue", input), /^Error: Nothing was done .*502.*safe to try again/);
  assert.equal(rig.sent().filter(({ method }) => method === "POST").length, 2);
});

test("a refusal with status 200 is an error in the app's words, and is recorded as one", async (t) => {
  const rig = await withRecipe(t, "Refusals with status 200");
  const write = (body, status, headers) => {
    rig.answer = (_, response) => reply(response, body, status, headers);
    return rig.call("add_note", { id: 1, text: "Hi" });
  };
  assert.equal(
    await write({ error: { code: "locked", message: "It is locked" } }),
    "Error: The app refused: It is locked",
  );
  assert.equal(await rig.call("get_ticket", { id: 1 }), "Error: The app refused: It is locked");
  assert.match(
    await write({ error: { code: "internal", message: "Deadlock" } }),
    /^Error: The outcome is unknown.*Deadlock/,
  );
  assert.equal(await write({ id: 5 }), '{"id":5}');
  assert.equal(
    await write("Created", 201, { "content-type": "text/html" }),
    '{"done":true,"status":201,"text":"Created"}',
  );
  assert.match(await write("<!DOCTYPE html><p>Sign in"), /^Error: The outcome is unknown/);
  assert.deepEqual(
    (await rig.records()).map(({ outcome }) => outcome),
    ["refused", "refused", "unknown", "ok", "ok", "unknown"],
  );
  assert.doesNotMatch(JSON.stringify(await rig.records()), /locked|Deadlock/);
});

test("a write in whose answer pick finds nothing is an error in the app's words", async (t) => {
  const rig = await withRecipe(t, "Lists", ({ add_note }) => Object.assign(add_note, { pick: "created.id" }));
  for (const body of [{ problem: "Locked" }, { created: [], problem: "Locked" }]) {
    rig.answer = (_, response) => reply(response, body);
    assert.match(
      await rig.call("add_note", { id: 1, text: "Hi" }),
      /^Error: The app refused: .*"problem":"Locked"/,
    );
  }
  assert.deepEqual(
    (await rig.records()).map(({ outcome }) => outcome),
    ["refused", "refused"],
  );
});
