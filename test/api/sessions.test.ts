import assert from "node:assert/strict";
import { test } from "node:test";
import { MINUTE, SECOND } from "../../src/runtime/clock.ts";
import { callTool, openApiDesk, reply, textOf } from "../support/app-api.ts";
import { keptIn } from "../support/kept.ts";
import { titlesOf } from "../support/sql-desk.ts";
import { until } from "../support/wait.ts";

const PASSWORD = "pass:word&user=root";

/** An app with a sign-in form. It sends a visitor from `whoami` to that form, unless `visitorId` is set. */
async function withForm(t, edit = (_api) => {}) {
  const desk = await openApiDesk(t, ({ api }) => {
    api.headers = {};
    api.login = { form: { post: "/sign-in", form: { user: "{user}", password: "{password}" } } };
    edit(api);
  });
  const app = Object.assign(desk.app, {
    sessions: new Set(),
    password: PASSWORD,
    visitorId: undefined,
    keepsSessions: true,
  });
  const logins = () =>
    app.requests.filter(({ method, url }) => method === "POST" && url === "/sign-in").length;
  app.intercept = ({ method, url, headers, body }, response) => {
    if (url.startsWith("/sign-in")) {
      if (new URLSearchParams(body).get("password") !== app.password)
        return reply(response, "<html>Sign in</html>");
      const id = `session-0123456789-${logins()}`;
      app.sessions.add(id);
      return reply(response, "", 302, {
        location: "/",
        token: id,
        "set-cookie": [`sid=${id}`, "other=1; Path=/admin"],
      });
    }
    const id = headers.authorization?.slice("Bearer ".length) ?? /^sid=([^;]*)$/.exec(headers.cookie)?.[1];
    const isAda = app.sessions.has(id);
    if (url.startsWith("/me")) {
      if (!app.keepsSessions) app.sessions.delete(id);
      if (isAda || app.visitorId !== undefined)
        return reply(response, { user: { id: isAda ? 1 : app.visitorId, id2: id } });
      return reply(response, "", 302, { location: "/sign-in" });
    }
    if (!isAda) return reply(response, { error: "Not found" }, 404);
    return method === "GET" ? reply(response, { id: Number(/\d+/.exec(url)[0]), title: "Hers" }) : 204;
  };
  desk.link("1", `ada:${PASSWORD}`);
  const ada = desk.actingAs("1");
  return { desk, app, ada, logins, call: async (name, input) => textOf(await callTool(ada, name, input)) };
}

test("one session serves every call, and no answer passes it on", async (t) => {
  const { desk, call, logins } = await withForm(t);
  const answers = await Promise.all([1, 2, 3, 4].map(() => call("get_me")));
  assert.deepEqual([new Set(answers), logins()], [new Set(['{"user":{"id":1,"id2":"[hidden]"}}']), 1]);
  assert.doesNotMatch(JSON.stringify([desk.logged, keptIn(desk.dataDir)]), /session-0|pass:word/);
});

test("what a login step picks goes into api.headers", async (t) => {
  const { app, call } = await withForm(t, (api) => {
    api.login.form.pick = "$headers.token";
    api.headers = { Authorization: "Bearer {form}" };
  });
  assert.match(await call("get_me"), /"id2":"\[hidden\]"/);
  assert.deepEqual(
    [app.requests[0], app.requests.at(-1)].map(({ headers }) => headers.authorization),
    [undefined, "Bearer session-0123456789-1"],
  );
});

for (const visitorId of [undefined, 0]) {
  test(`a forgotten session fails no call and loses no event, where a visitor's id is ${visitorId}`, async (t) => {
    const { desk, app, ada, call, logins } = await withForm(t);
    app.visitorId = visitorId;
    await call("get_me");
    app.sessions.clear();
    assert.equal(await call("get_ticket", { id: 1 }), '{"id":1,"title":"Hers"}');
    app.sessions.clear();
    assert.equal(await call("add_note", { id: 1, text: "Once" }), '{"done":true,"status":204}');
    assert.deepEqual([logins(), app.requests.filter(({ url }) => url.endsWith("/notes")).length], [3, 1]);

    const { cursor } = await ada.poll("created");
    const { intercept } = app;
    let release: (value?: unknown) => void;
    const held = new Promise((resolve) => (release = resolve));
    app.intercept = async (request, response) => {
      if (request.url.startsWith("/tickets/1")) await held;
      return intercept(request, response);
    };
    app.sessions.clear();
    const asked = app.requests.length;
    await desk.run("INSERT INTO tickets VALUES (1, 1, 1, 'Hers', 0)");
    await until(() => app.requests.slice(asked).some(({ url }) => url.startsWith("/tickets/1")));
    // The refusal of the old session arrives when the new one is there, whose whoami would name her.
    await call("get_me");
    release();
    await until(async () => {
      await desk.clock.advance(SECOND);
      // If it comes soon enough after her note on ticket 1, the event counts as her own doing.
      const page = await ada.poll("created", cursor, { arguments: { includeOwn: true } });
      return titlesOf(page).includes("Hers");
    });
  });
}

test("a refusal that comes long after its event is not settled by the next session either", async (t) => {
  const { desk, app, ada, logins } = await withForm(t);
  const { cursor } = await ada.poll("created");
  const { intercept } = app;
  let isLate = false;
  app.intercept = (request, response) =>
    request.url === "/tickets/1" && !isLate ? 500 : intercept(request, response);
  await desk.run("INSERT INTO tickets VALUES (1, 1, 1, 'Hers', 0)");
  await until(
    () => app.requests.some(({ url }) => url === "/tickets/1") && app.requests.at(-1).url === "/me",
  );
  desk.clock.jump(MINUTE);
  app.sessions.clear();
  isLate = true;
  await until(async () => {
    await desk.clock.advance(SECOND);
    return logins() === 2;
  });
  await until(async () => titlesOf(await ada.poll("created", cursor)).includes("Hers"));
});

test("a wrong password is tried after pauses that double, and works again once it is right", async (t) => {
  const { desk, app, call, logins } = await withForm(t);
  app.password = "another";
  for (let second = 0; second < 64; second++) {
    for (const text of await Promise.all([call("get_me"), call("get_me")]))
      assert.match(text, /^Error: .*link their account/);
    await desk.clock.advance(SECOND);
  }
  assert.equal(logins(), 7);
  app.password = PASSWORD;
  await desk.clock.advance(2 * MINUTE);
  assert.match(await call("get_me"), /"id":1/);
});

test("an app that keeps no session is not logged in to without end", async (t) => {
  const { app, call, logins } = await withForm(t);
  app.keepsSessions = false;
  for (let i = 0; i < 10; i++) await assert.rejects(call("get_me"), /Try again/);
  assert.equal(logins(), 5);
});

test("a password goes to no other address than it was linked at, nor after a redirect", async (t) => {
  const { desk, app, ada, call } = await withForm(t);
  app.intercept = (_, response) => reply(response, "", 307, { location: "/sign-in/2" });
  await assert.rejects(call("get_me"), /Try again/);
  assert.deepEqual(
    app.requests.splice(0).map(({ url }) => url),
    ["/sign-in"],
  );
  await desk.restart(() => Object.assign(desk.config.api, { url: `${app.url}/other` }));
  assert.match(textOf(await callTool(ada, "get_me")), /linked at another address/);
  assert.deepEqual(app.requests, []);
});

test("a cookie that a cache gives does not enter a session", async (t) => {
  const { app, call } = await withForm(t);
  await call("get_me");
  const { intercept } = app;
  const cached = { age: "5", "set-cookie": "sid=somebody-else" };
  app.intercept = (request, response) =>
    request.url === "/tickets/1" ? reply(response, { id: 1 }, 200, cached) : intercept(request, response);
  assert.equal(await call("get_ticket", { id: 1 }), '{"id":1,"title":"Hers"}');
  assert.ok(!app.requests.some(({ headers }) => headers.cookie === "sid=somebody-else"));
});

for (const status of [403, 404]) {
  test(`a password that a ${status} page turns away is sent after pauses that double`, async (t) => {
    const { desk, app, call, logins } = await withForm(t);
    app.intercept = (_, response) => reply(response, "<html>No</html>", status);
    for (let second = 0; second < 64; second++)
      await call("get_me")
        .catch(() => {})
        .then(() => desk.clock.advance(SECOND));
    assert.equal(logins(), 7);
  });
}
