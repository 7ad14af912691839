// `text`, `except` and `to`, in every mode and under both deciders. Ada is user 1, and Bob is user 2.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { z } from "zod";
import { openApiDesk, reply } from "../support/app-api.ts";
import { idsOf, OPENED, openDesk } from "../support/desk.ts";
import { follow, MODES, pass, passUntil, passUntilAsked } from "../support/follow.ts";

/** A ticket's team doubles as the user whom it is to. */
const ticket = (id, title, { to = 2, isOpen = 1 } = {}) =>
  `INSERT INTO tickets VALUES (${id}, ${to}, 1, '${title}', ${isOpen});`;

const DECIDERS = {
  app() {},
  scope(source) {
    const scope = { ticket: "id" };
    source.scopes.ticket = "SELECT id FROM tickets WHERE isOpen OR author = :subject";
    source.tools.get_ticket = { description: "Read", query: "SELECT id, title FROM tickets", scope };
    source.events.created.scope = scope;
  },
};

const toTeam = ({ events }) => Object.assign(events.created, { to: "team" });
const askedAbout = ({ app }) =>
  [...new Set(app.requests.flatMap(({ url }) => url.match(/\d+$/) ?? []))].sort();

const CASES = {
  "text finds all of its words in any order and letter case, and is no pattern": {
    args: { text: "STRASSE  l.st" },
    play: ({ desk }) => desk.run(ticket(1, "L.st: Straße") + ticket(2, "Straße") + ticket(3, "Last Straße")),
    last: "strasse l.st",
    gets: [1],
  },
  "except leaves out the values that it names": {
    args: { except: { title: ["Spam", "Noise"] } },
    play: ({ desk }) => desk.run(ticket(1, "Spam") + ticket(2, "spam") + ticket(3, "Noise")),
    gets: [2],
  },
  "to sends a row only to its subject, and only if they may see it": {
    edit: toTeam,
    play: ({ desk }) =>
      desk.run(
        ticket(1, "Hers", { to: 1 }) +
          ticket(2, "His") +
          ticket(3, "Shut", { isOpen: 0 }) +
          ticket(4, "Nobody", { to: "NULL" }),
      ),
    gets: [2],
  },
  "to holds for a replay of events from before it was set": {
    edit: ({ events }) => Object.assign(events.created.payload, { team: "integer" }),
    async play({ desk, bob }) {
      await bob.leave();
      await desk.run(ticket(1, "Hers", { to: 1 }) + ticket(2, "His"));
      await passUntilAsked(desk);
      await desk.restart(() => toTeam(desk.config));
      await bob.comeBack();
    },
    gets: [2],
  },
};

for (const [what, { args, edit, play, last = "Last", gets }] of Object.entries(CASES)) {
  describe(what, { concurrency: 4 }, () => {
    for (const [by, decide] of Object.entries(DECIDERS)) {
      for (const mode of MODES) {
        test(`by ${mode}, where the ${by} decides`, async (t) => {
          const desk = await openApiDesk(t, (source) => [decide(source), edit?.(source)]);
          const bob = await follow(t, desk, desk.as("2"), mode, "created", args);
          await play({ desk, bob });
          await desk.run(ticket(9, last));
          await passUntil(desk, () => bob.got.length > gets.length && bob.got.at(-1).id === 9);
          await pass(desk, 2);
          assert.deepEqual([bob.got.map(({ id }) => id), bob.gaps], [[...gets, 9], 0]);
        });
      }
    }
  });
}

for (const args of [{ text: "layoffs" }, { except: { title: "Layoffs" } }]) {
  describe(`${JSON.stringify(args)} neither loses nor gives away a hidden title`, { concurrency: 4 }, () => {
    for (const mode of MODES) {
      test(`by ${mode}`, async (t) => {
        const desk = await openApiDesk(t);
        desk.app.intercept = ({ url }, response) =>
          url !== "/me" && reply(response, { id: Number(url.at(-1)) });
        const bob = await follow(t, desk, desk.as("2"), mode, "created", args);
        await desk.run(ticket(1, "Layoffs") + ticket(2, "Lunch"));
        await passUntil(desk, () => bob.got.length === 2);
        assert.deepEqual(bob.got, [{ id: 1 }, { id: 2 }]);
      });
    }
  });
}

test("the app is not asked about what to, text or except rules out by sure values", async (t) => {
  const desk = await openApiDesk(t, (source) => {
    toTeam(source).payload.title = { type: "string", withItem: true };
  });
  const args = { text: "fire", except: { title: "Fire drill" } };
  const bob = await follow(t, desk, desk.as("2"), "webhook", "created", args);
  await desk.run(
    ticket(1, "Fire", { to: 1 }) + ticket(2, "Water") + ticket(3, "Fire drill") + ticket(4, "Fire"),
  );
  await passUntil(desk, () => bob.got.length > 0);
  await passUntilAsked(desk);
  assert.deepEqual([bob.got, bob.gaps, askedAbout(desk)], [[{ id: 4, title: "Fire" }], 0, ["4"]]);
});

const pushed = (more) => ({
  description: "Pushed",
  tool: "get_ticket",
  scope: "everyone",
  payload: z.object({ id: z.string(), text: z.string().optional(), tags: z.array(z.string()).optional() }),
  ...more,
});

/** Returns what reads a person's events since this call. */
async function reading(desk, subject, args = undefined) {
  const client = desk.as(subject);
  const { cursor } = await client.poll("note", null, { arguments: args });
  return async () => (await client.poll("note", cursor, { arguments: args })).events;
}

test("pushed rows that are to different people do not fold, and their column stays inside", async (t) => {
  const desk = await openDesk(t, {
    events: { note: pushed({ to: "user", coalesce: { by: [], seconds: 60 } }) },
  });
  const [ada, ben] = [await reading(desk, "ada"), await reading(desk, "ben")];
  for (const [id, user] of ["ada", "ben", "ada", "ben"].entries())
    await desk.wakeline.emit("note", { id: String(id), user });
  await desk.clock.advance(60_000);
  assert.deepEqual(
    [idsOf(await ada()), idsOf(await ben())],
    [
      ["0", "2"],
      ["1", "3"],
    ],
  );
  assert.deepEqual((await ada())[0].data, { id: "0", tool: "get_ticket" });
  await assert.rejects(desk.wakeline.emit("note", { id: "5" }), /data\.user.*needs the id of the person/);
});

test("a stored event without the column that to now names goes to nobody", async (t) => {
  const desk = await openDesk(t, { events: { note: pushed() } });
  const ada = await reading(desk, "ada");
  await desk.wakeline.emit("note", { id: "1" });
  assert.deepEqual(idsOf(await ada()), ["1"]);
  await desk.restart(() => Object.assign(desk.host.source.events.note, { to: "user" }));
  assert.deepEqual(await ada(), []);
});

test("a workspace key is not offered an event that has to", async (t) => {
  const desk = await openApiDesk(t, (source) => {
    DECIDERS.scope(source);
    source.events.personal = { ...source.events.created, to: "team" };
  });
  assert.deepEqual(await desk.keyFor({ role: "workspace" }).eventNames(), ["created"]);
});

test("text searches lists, and loses no change that was folded away", async (t) => {
  const desk = await openDesk(t, { events: { note: pushed({ coalesce: { by: ["id"], seconds: 60 } }) } });
  const ada = await reading(desk, "ada", { text: "urgent" });
  await desk.wakeline.emit("note", { id: "1", tags: ["Urgent"] });
  for (const text of ["calm", "urgent", "calm again"]) await desk.wakeline.emit("note", { id: "2", text });
  await desk.clock.advance(60_000);
  assert.deepEqual(idsOf(await ada()), ["1", "2"]);
});

test("a filter of the config's that is named text keeps its meaning", async (t) => {
  const desk = await openDesk(t, { events: { note: pushed({ filters: ["text"] }) } });
  const ada = await reading(desk, "ada", { text: "hot" });
  await desk.wakeline.emit("note", { id: "1", text: "Too hot" });
  await desk.wakeline.emit("note", { id: "2", text: "hot" });
  assert.deepEqual(idsOf(await ada()), ["2"]);
});

test("a text or an except that cannot work is refused, by name", async (t) => {
  const count = pushed({ payload: z.object({ n: z.int() }) });
  const ada = (await openDesk(t, { events: { count } })).as("ada");
  for (const [name, args, message] of [
    [OPENED, { except: { title: "x" } }, /except\.title: ticket.opened has the filters id, team/],
    [OPENED, { except: ["red"] }, /except: expected filters/],
    [OPENED, { except: { team: [] } }, /except\.team: a list holds/],
    [OPENED, { text: ["a"] }, /text: expected words/],
    [OPENED, { text: "a".repeat(201) }, /at most 200/],
    ["count", { text: "7" }, /count has no text/],
  ])
    await assert.rejects(ada.poll(name, null, { arguments: args }), { code: -32602, message });
});
