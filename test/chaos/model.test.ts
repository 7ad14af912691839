import assert from "node:assert/strict";
import { test } from "node:test";
import { History, Timeline } from "../../scripts/chaos/history.ts";
import { judge } from "../../scripts/chaos/model.ts";

const instant = (at) => ({ since: at, at });

/** Two events at time 0, which reach the workspace at 10 and ada at 5000. `change` then bends the story. */
function rulesBrokenWhen(change) {
  const history = new History();
  const ada = { isMember: new Timeline(true), teams: new Timeline(["red"]) };
  history.users.set("ada", ada);
  const log = ["1", "2"].map((id) => ({ eventId: `evt_${id}`, name: "e", data: { id, team: "red" } }));
  const row = new Timeline("red");
  for (const { data } of log) history.facts.set(`e ${data.id}`, { name: "e", at: 0, team: row });
  const attempt = (event, at, settledAt?) => ({
    event,
    since: at - 1000,
    at,
    settledAt,
    webhook: { id: event.eventId, run: 1 },
  });
  const follow = (subject, at) =>
    Object.assign(history.follow("webhook", subject, "e"), {
      arrivals: log.map((event) => attempt(event, at, at)),
      marks: [{ cursor: "2", since: 0, at: 9000 }],
    });
  follow(null, 10);
  const hook = follow("ada", 5000);
  const fail = (...times) => hook.arrivals.splice(0, 1, ...times.map((at) => attempt(log[0], at)));

  const throttle = () => Object.assign(hook.arrivals[0].webhook, { excuse: "throttled" });
  /** The first event's row was private until long before it reached ada, with the title that is given. */
  const retitle = (sent) => {
    const title = new Timeline("secret");
    title.change("public", instant(-7000));
    ada.teams = new Timeline([]);
    ada.teams.change(["red"], instant(-10));
    history.facts.get("e 1").title = title;
    hook.arrivals[0].event = { ...log[0], data: { ...log[0].data, title: sent } };
  };

  change({ history, ada, row, log, hook, fail, throttle, retitle });
  const findings = judge({
    history,
    logs: new Map([["e", log]]),
    placeOf: (_, cursor) => Number(cursor),
    retrySeconds: [1],
  });
  return [...new Set(findings.map((finding) => finding.split(":")[0]))].join();
}

const cases = [
  ["nothing goes wrong", "", () => {}],
  ["access ended within the last second", "", ({ ada }) => ada.teams.change([], instant(4001))],
  ["access ended before that", "leak", ({ ada }) => ada.teams.change([], instant(3999))],
  ["the row moved out of reach", "leak", ({ row }) => row.change("blue", instant(3999))],
  ["the subject left", "leak,ended", ({ ada }) => ada.isMember.change(false, instant(3999))],
  [
    "access was gained well after the event was recorded",
    "leak",
    ({ ada }) => {
      ada.teams = new Timeline([]);
      ada.teams.change(["red"], instant(3011));
    },
  ],
  [
    "the host could not be asked until then",
    "",
    ({ ada, history }) => {
      ada.teams = new Timeline([]);
      ada.teams.change(["red"], instant(3011));
      history.isCutOff.change(true, instant(20));
      history.isCutOff.change(false, instant(2000));
    },
  ],
  ["a title comes that was read before its row opened up", "leak", ({ retitle }) => retitle("secret")],
  ["the title of after that comes", "", ({ retitle }) => retitle("public")],
  ["an event is sent during a pause", "paused", ({ history }) => history.paused.change("e", instant(3999))],
  ["the pause began within the last second", "", ({ history }) => history.paused.change("e", instant(4001))],
  [
    "a cursor passes an event before its acknowledgement",
    "cursor",
    ({ hook }) => hook.marks.push({ cursor: "1", since: 0, at: 4999 }),
  ],
  [
    "that cursor came with the event itself",
    "",
    ({ hook }) => hook.marks.push({ cursor: "1", since: 0, at: 4999, carrier: "evt_1" }),
  ],
  ["an event is given up on schedule", "", ({ fail }) => fail(5000, 6000)],
  ["it is given up too soon", "cursor", ({ fail }) => fail(5000)],
  ["it is retried too early", "schedule", ({ fail }) => fail(7000, 7900)],
  ["it is retried early after the receiver has answered", "", ({ fail }) => fail(5000, 5100)],
  ["a 429 uses up a retry", "cursor", ({ fail, throttle }) => [fail(5000, 6000), throttle()]],
  ["a 429 is waited out, at no cost", "", ({ fail, throttle }) => [fail(5000, 6000, 7000), throttle()]],
  ["a 429 is not waited out", "schedule", ({ fail, throttle }) => [fail(5000, 5900, 7000), throttle()]],
  ["it is retried too often", "schedule", ({ fail }) => fail(5000, 6000, 7000)],
  [
    "a retry has another webhook-id",
    "second id",
    ({ fail, hook }) => {
      fail(5000, 6000);
      hook.arrivals[1].webhook.id = "other";
    },
  ],
  [
    "something that happened is not in the log",
    "lost",
    ({ history, row }) => history.facts.set("e 3", { name: "e", at: 0, team: row }),
  ],
  ["the log holds what never happened", "invented", ({ history }) => history.facts.delete("e 2")],
  [
    "a cursor is called truncated for no reason",
    "cursor",
    ({ hook }) => Object.assign(hook.marks[0], { truncated: true }),
  ],
  ["a cursor never reaches the end", "stuck", ({ hook }) => hook.marks.pop()],
  ["a member's subscription is ended", "ended", ({ hook }) => Object.assign(hook, { endedAt: 9000 })],
];

for (const [story, rules, change] of cases) {
  test(`the model finds ${rules || "nothing"} when ${story}`, () =>
    assert.equal(rulesBrokenWhen(change), rules));
}
