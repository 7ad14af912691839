// One table of access cases, over every mode and both deciders. Bob may see a ticket that is his own or open to all.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { openApiDesk } from "../support/app-api.ts";
import { follow, MODES, pass, passUntil, passUntilAsked } from "../support/follow.ts";

const ticket = (id, author, title, isOpen = 0) =>
  `INSERT INTO tickets VALUES (${id}, ${author}, ${author}, '${title}', ${isOpen});`;

const DECIDERS = {
  app: { edit() {}, setDown: (desk, isDown) => Object.assign(desk.app, { intercept: () => isDown && 503 }) },
  scope: {
    edit(source) {
      const scope = { ticket: "id" };
      source.scopes.ticket = "SELECT id FROM tickets WHERE isOpen OR author = :subject";
      source.tools.get_ticket = { description: "Read", query: "SELECT id, title FROM tickets", scope };
      source.events.created.scope = scope;
    },
    setDown: (desk, isDown) => Object.assign(desk, { isDown: () => isDown }),
  },
};

const CASES = {
  "he gets what he may see, and no more": {
    play: ({ desk }) => desk.run(ticket(1, 1, "Hers") + ticket(2, 2, "His") + ticket(3, 1, "Open", 1)),
    gets: [
      { id: 2, title: "His" },
      { id: 3, title: "Open" },
    ],
  },
  "access that he gains later brings no history, also after a restart": {
    async play({ desk, bob }) {
      await bob.leave();
      await desk.run(ticket(1, 1, "SECRET") + ticket(2, 2, "His"));
      await passUntilAsked(desk);
      await desk.restart(() => desk.db.exec("UPDATE tickets SET isOpen = 1"));
      await bob.comeBack();
    },
    gets: [{ id: 2, title: "His" }],
  },
  "access that he loses before he reads takes the event along": {
    async play({ desk, bob }) {
      await bob.leave();
      await desk.run(ticket(1, 1, "Open", 1) + ticket(2, 2, "His"));
      await passUntilAsked(desk);
      await pass(desk, 2);
      desk.db.exec("UPDATE tickets SET isOpen = 0");
      await bob.comeBack();
    },
    gets: [{ id: 2, title: "His" }],
  },
  "a value that was his to see leaves as it was recorded, however it has changed": {
    async play({ desk, bob }) {
      await bob.leave();
      await desk.run(ticket(1, 2, "First"));
      await passUntilAsked(desk);
      await pass(desk, 7);
      desk.db.exec("UPDATE tickets SET title = 'Second'");
      await bob.comeBack();
    },
    gets: [{ id: 1, title: "First" }],
  },
  "an outage loses nothing": {
    async play({ desk, setDown }) {
      setDown(true);
      await desk.run(ticket(1, 1, "Hers") + ticket(2, 2, "His"));
      await pass(desk, 7);
      setDown(false);
    },
    gets: [{ id: 2, title: "His" }],
  },
  "a value that changed during an outage is left out, and a filter neither loses it nor gives it away": {
    filter: { title: ["Closed", "Last"] },
    async play({ desk, setDown }) {
      setDown(true);
      await desk.run(ticket(1, 2, "Closed") + ticket(2, 1, "SECRET") + ticket(3, 2, "Unwanted"));
      await pass(desk, 7);
      desk.db.exec("UPDATE tickets SET title = 'Reopened', isOpen = 1 WHERE id < 3");
      setDown(false);
    },
    gets: [{ id: 1 }, { id: 2 }],
  },
  "a row that leaves the query during an outage arrives, since he can still see its item": {
    edit: ({ events }) => {
      events.created.detect.query += " WHERE title <> 'Done'";
    },
    async play({ desk, setDown }) {
      setDown(true);
      await desk.run(ticket(1, 2, "His"));
      await pass(desk, 7);
      desk.db.exec("UPDATE tickets SET title = 'Done'");
      setDown(false);
    },
    gets: [{ id: 1 }],
  },
};

for (const [what, { play, gets, filter, edit }] of Object.entries(CASES)) {
  describe(what, { concurrency: 4 }, () => {
    for (const [by, decider] of Object.entries(DECIDERS)) {
      for (const mode of MODES) {
        test(`by ${mode}, where the ${by} decides`, async (t) => {
          const desk = await openApiDesk(t, (source) => [decider.edit(source), edit?.(source)]);
          const bob = await follow(t, desk, desk.as("2"), mode, "created", filter);
          await play({ desk, bob, setDown: (isDown) => decider.setDown(desk, isDown) });
          await desk.run(ticket(9, 1, "Last", 1));
          await passUntil(desk, () => bob.got.length > gets.length && bob.got.at(-1).id === 9);
          await pass(desk, 6);
          assert.deepEqual([bob.got, bob.gaps], [[...gets, { id: 9, title: "Last" }], 0]);
        });
      }
    }
  });
}
