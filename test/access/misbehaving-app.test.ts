// Apps that lag, limit, hide fields and refuse with 200, in every mode.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { openApiDesk, TOKENS } from "../support/app-api.ts";
import { follow, MODES, pass, passUntil } from "../support/follow.ts";

const ticket = (id, author, title, isOpen = 0) =>
  `INSERT INTO tickets VALUES (${id}, ${author}, ${author}, '${title}', ${isOpen});`;
const BOTH = ticket(1, 1, "SECRET") + ticket(2, 2, "His");
const HIS = [{ id: 2, title: "His" }];
const json = (response, body, status = 200) =>
  response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
const page = (response, status) =>
  response.writeHead(status, { "content-type": "text/html" }).end("<html>No");

/** For some seconds, `answer` is given in the app's place. */
const forAWhile =
  (seconds, answer) =>
  async ({ desk }) => {
    desk.app.intercept = answer;
    await desk.run(BOTH);
    await pass(desk, seconds);
    desk.app.intercept = () => undefined;
  };
/** From now on, the app refuses ticket 1 with status 200. */
const refusingWith =
  (body) =>
  ({ desk }) => {
    desk.app.intercept = ({ url }, response) => url === "/tickets/1" && response.end(body);
    return desk.run(BOTH);
  };
const withFound = ({ tools }) => Object.assign(tools.get_ticket, { found: "ticket.id = $id" });

const CASES = {
  "a refusal with status 200 that api.error knows": {
    edit: ({ api }) => Object.assign(api, { error: "error.info" }),
    play: refusingWith('{"error":{"info":"Denied","id":1}}'),
  },
  "a refusal with status 200 behind a byte order mark, of which found is false": {
    edit: withFound,
    play: refusingWith('\uFEFF{"code":"forbidden","id":1}'),
  },
  "a refusal with status 200 of which pick makes an empty object": {
    edit: ({ tools }) => Object.assign(tools.get_ticket, { pick: "{ 'title': ticket.title }" }),
    play: refusingWith('{"denied":1}'),
  },
  "maintenance with status 200": {
    play: forAWhile(8, (_, response) => json(response, { maintenance: true })),
  },
  "maintenance with status 200, of which found is false": {
    edit: withFound,
    play: forAWhile(8, (_, response) => json(response, { maintenance: true })),
  },
  "a firewall's 403 page": { play: forAWhile(8, (_, response) => page(response, 403)) },
  "a gateway's 404 in JSON": {
    play: forAWhile(8, (_, response) => json(response, { message: "no route" }, 404)),
  },
  "a 401 for everybody": { play: forAWhile(8, () => 401) },
  "a firewall's page that spares whoami": {
    play: forAWhile(2, ({ url }, response) => url !== "/me" && page(response, 403)),
  },
  "an API that lags its database": { play: forAWhile(2, ({ url }) => url !== "/me" && 404) },
  "a rate limit": {
    play: forAWhile(3, (_, response) => response.writeHead(429, { "retry-after": "2" }).end()),
  },
  "a rate limit that is told with a 403": {
    play: forAWhile(
      8,
      ({ url }, response) => url !== "/me" && response.writeHead(403, { "retry-after": "2" }).end("{}"),
    ),
  },
  "a token that is dead for a while, and linked anew": {
    async play({ desk }) {
      desk.app.tokens.delete(TOKENS[2]);
      await desk.run(BOTH);
      await pass(desk, 8);
      desk.app.tokens.set("a-new-token-of-bobs", 2);
      desk.link("2", "a-new-token-of-bobs");
    },
  },
  "a field that is hidden from him, which he filters by": {
    filter: { title: ["SECRET", "Last"] },
    play({ desk }) {
      desk.app.intercept = ({ url }, response) =>
        /[12]$/.test(url) && json(response, { ticket: { id: Number(url.at(-1)) } });
      return desk.run(BOTH);
    },
    gets: [{ id: 1 }, { id: 2 }],
  },
  "a field that is hidden from him before he reads": {
    async play({ desk, bob }) {
      await bob.leave();
      await desk.run(BOTH);
      await pass(desk, 2);
      desk.app.intercept = ({ url }, response) =>
        url === "/tickets/2" && json(response, { ticket: { id: 2 } });
      await bob.comeBack();
    },
    gets: [{ id: 2 }],
  },
  "a field that the answer lacks, and that goes with the item": {
    edit: ({ events }) =>
      Object.assign(events.created.payload, { title: { type: "string", withItem: true } }),
    play({ desk }) {
      desk.app.intercept = ({ url }, response) =>
        url === "/tickets/2" && json(response, { ticket: { id: 2 } });
      return desk.run(BOTH);
    },
  },
  "an item that is outside its tool's scope, though the app would show it": {
    edit({ tools }) {
      tools.get_ticket.input.team = "integer";
      tools.get_ticket.scope = { team: "team" };
    },
    play: ({ desk }) => desk.run(ticket(1, 1, "SECRET", 1) + ticket(2, 2, "His")),
  },
  "a row that cannot be put into its request": {
    edit({ tools, events }) {
      events.created.detect.query = "SELECT id, title, replace(id, 1, 'a/b') AS name FROM tickets";
      Object.assign(tools.get_ticket, { input: { name: "string" }, get: "/tickets/{name}" });
    },
    play: ({ desk }) => desk.run(BOTH),
    isGap: true,
  },
};

for (const [what, { play, edit, filter, gets = HIS, isGap = false }] of Object.entries(CASES)) {
  describe(what, { concurrency: 4 }, () => {
    for (const mode of MODES) {
      test(`by ${mode}`, async (t) => {
        const desk = await openApiDesk(t, edit);
        const bob = await follow(t, desk, desk.as("2"), mode, "created", filter);
        // The app has been seen at work, so nothing waits for a first whoami.
        await desk.as("2").call("tools/call", { name: "get_me" });
        await play({ desk, bob });
        await desk.run(ticket(9, 2, "Last"));
        await passUntil(desk, () => bob.got.length > gets.length && bob.got.at(-1).id === 9);
        await pass(desk, 6);
        assert.deepEqual([bob.got, bob.gaps > 0], [[...gets, { id: 9, title: "Last" }], isGap]);
      });
    }
  });
}
