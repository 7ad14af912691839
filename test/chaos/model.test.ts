import assert from "node:assert/strict";
import { test } from "node:test";
import { ADMIN, History, Timeline, TRIAGE, User } from "../../scripts/chaos/history.ts";
import { judge } from "../../scripts/chaos/model.ts";

const instant = (at) => ({ since: at, at });

/** Who decides, and when ada gets her events. */
const SCOPES = { witness: null, sentAt: 5000, isAppDecided: false };
const APP = { witness: ADMIN, sentAt: 20_000, isAppDecided: true };

/** Two events at time 0, which reach their witness at 10 and ada at `sentAt`. `change` then bends the story. */
function rulesBrokenWhen({ witness, sentAt, isAppDecided }, change) {
  const history = new History();
  const [ada, admin] = ["ada", ADMIN].map((subject) => {
    const user = Object.assign(new User(), { teams: new Timeline(["red", TRIAGE]) });
    history.users.set(subject, user);
    return user;
  });
  admin.teams = new Timeline(["red", "blue", TRIAGE]);
  const log = ["1", "2"].map((id) => ({
    eventId: `evt_${id}`,
    name: "e",
    data: { id, team: "red", title: "secret", priority: "routine" },
  }));
  const row = new Timeline("red");
  const values = { title: new Timeline("secret"), priority: new Timeline("routine") };
  for (const { data } of log)
    history.facts.set(`e ${data.id}`, { name: "e", at: 0, team: row, values, isAppDecided });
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
      marks: [{ cursor: "2", since: 0, at: sentAt + 4000 }],
    });
  follow(witness, 10);
  const hook = follow("ada", sentAt);

  const fail = (...times) => hook.arrivals.splice(0, 1, ...times.map((at) => attempt(log[0], at)));
  const throttle = () => Object.assign(hook.arrivals[0].webhook, { excuse: "throttled" });
  const send = (changes) => {
    for (const arrival of hook.arrivals)
      arrival.event = { ...arrival.event, data: { ...arrival.event.data, ...changes } };
  };
  const sendNothing = () => hook.arrivals.splice(0);
  const edit = (field, value, at) => values[field].change(value, instant(at));
  /** Ada is in this team only from then on. */
  const join = (team, at) => {
    const all = ada.teams.current;
    ada.teams = new Timeline(all.filter((held) => held !== team));
    ada.teams.change(all, instant(at));
  };
  const between = (flag, since, at) => {
    flag.change(true, instant(since));
    flag.change(false, instant(at));
  };
  /** The server is cut off from the host from just after the recording, and ada gets her events at 9000. */
  const answerLate = () => {
    between(history.isCutOff, 20, 8500);
    hook.arrivals = log.map((event) => attempt(event, 9000, 9000));
  };

  change({ history, ada, row, hook, fail, throttle, send, sendNothing, edit, join, between, answerLate });
  const findings = judge({
    history,
    logs: new Map([["e", log]]),
    placeOf: (_, cursor) => Number(cursor),
    retrySeconds: [1],
  });
  return [...new Set(findings.map((finding) => finding.split(":")[0]))].join();
}

const watchUrgent = (hook) => Object.assign(hook, { priority: "urgent" });

const underScopes = [
  ["nothing goes wrong", "", () => {}],
  ["access ended within the last second", "", ({ ada }) => ada.teams.change([], instant(4001))],
  ["access ended before that", "leak", ({ ada }) => ada.teams.change([], instant(3999))],
  ["the row moved out of reach", "leak", ({ row }) => row.change("blue", instant(3999))],
  ["the subject left", "leak,ended", ({ ada }) => ada.isMember.change(false, instant(3999))],
  ["access was gained well after the event was recorded", "leak", ({ join }) => join("red", 3011)],
  [
    "the host could not be asked until then",
    "",
    ({ join, between, history }) => [join("red", 3011), between(history.isCutOff, 20, 2000)],
  ],
  [
    "a late yes brings a title from before its row opened up",
    "leak",
    ({ answerLate, edit, join }) => [answerLate(), edit("title", "public", 1000), join("red", 7001)],
  ],
  [
    "it leaves that title out",
    "",
    ({ answerLate, edit, join, send }) => [
      answerLate(),
      edit("title", "public", 1000),
      join("red", 7001),
      send({ title: undefined }),
    ],
  ],
  [
    "it brings the row's present title",
    "value",
    ({ answerLate, edit, send }) => [answerLate(), edit("title", "public", 1000), send({ title: "public" })],
  ],
  [
    "it leaves out a title that the row still has",
    "value",
    ({ answerLate, send }) => [answerLate(), send({ title: undefined })],
  ],
  [
    "a timely yes leaves out a title that changed later",
    "value",
    ({ edit, send }) => [edit("title", "public", 1000), send({ title: undefined })],
  ],
  [
    "a filter lets through a value that is left out",
    "",
    ({ answerLate, edit, send, hook }) => [
      answerLate(),
      watchUrgent(hook),
      edit("priority", "urgent", 1000),
      send({ priority: undefined }),
    ],
  ],
  ["a filter holds back another value", "", ({ hook, sendNothing }) => [watchUrgent(hook), sendNothing()]],
  ["it lets that value through", "filter", ({ hook }) => watchUrgent(hook)],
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
  ["a gap is sent for no reason", "cursor", ({ hook }) => Object.assign(hook.marks[0], { isGap: true })],
  ["a cursor never reaches the end", "stuck", ({ hook }) => hook.marks.pop()],
  ["a member's subscription is ended", "ended", ({ hook }) => Object.assign(hook, { endedAt: 9000 })],
];

const underApp = [
  ["nothing goes wrong", "", () => {}],
  ["access ended about a second ago", "", ({ ada }) => ada.teams.change([], instant(18_751))],
  ["access ended before that", "leak", ({ ada }) => ada.teams.change([TRIAGE], instant(18_749))],
  ["the issue moved out of reach", "leak", ({ row }) => row.change("blue", instant(18_749))],
  ["the subject left", "leak,ended", ({ ada }) => ada.isMember.change(false, instant(18_749))],
  [
    "the API had yet to hear that access ended",
    "",
    ({ ada, history }) => [ada.teams.change([], instant(16_751)), history.appLagMs.change(2000, instant(0))],
  ],
  [
    "it had heard, for all its lag",
    "leak",
    ({ ada, history }) => [
      ada.teams.change([TRIAGE], instant(16_749)),
      history.appLagMs.change(2000, instant(0)),
    ],
  ],
  ["access was gained before a refusal was asked again", "", ({ join }) => join("red", 8009)],
  ["access was gained after that", "leak", ({ join }) => join("red", 8011)],
  [
    "the app was failing until then",
    "",
    ({ join, between, history }) => [join("red", 12_000), between(history.isAppFailing, 20, 4001)],
  ],
  [
    "the server was down until then",
    "",
    ({ join, between, history }) => [join("red", 12_000), between(history.isCutOff, 20, 4001)],
  ],
  [
    "the app failed before a whoami had settled the refusal",
    "",
    ({ join, between, history }) => [join("red", 12_000), between(history.isAppFailing, 11_000, 13_000)],
  ],
  [
    "it failed only after that whoami",
    "leak",
    ({ ada, join, between, history }) => [
      join("red", 12_000),
      ada.namedAt.push(9000),
      between(history.isAppFailing, 11_000, 13_000),
    ],
  ],
  [
    "a kill came on the heels of that whoami",
    "",
    ({ ada, join, between, history }) => [
      join("red", 12_000),
      ada.namedAt.push(9000),
      between(history.isCutOff, 9500, 10_000),
      between(history.isAppFailing, 11_000, 13_000),
    ],
  ],
  [
    "an event that they could see throughout is passed over",
    "cursor",
    ({ sendNothing, between, history }) => [sendNothing(), between(history.isAppFailing, 0, 3000)],
  ],
  ["they could not see it for a moment", "", ({ sendNothing, join }) => [sendNothing(), join("red", 100)]],
  ["a field comes that was always hidden", "leak", ({ join }) => join(TRIAGE, 30_000)],
  [
    "a field comes that has been hidden since",
    "leak",
    ({ ada }) => ada.teams.change(["red"], instant(18_749)),
  ],
  [
    "a value comes that was gone when its field opened up",
    "leak",
    ({ join, edit }) => [edit("priority", "urgent", 1000), join(TRIAGE, 1001)],
  ],
  [
    "a hidden field is left out",
    "",
    ({ join, send }) => [join(TRIAGE, 30_000), send({ priority: undefined })],
  ],
  ["an open field is left out", "value", ({ send }) => send({ priority: undefined })],
  [
    "a value that has changed is left out",
    "",
    ({ edit, send }) => [edit("title", "public", 1000), send({ title: undefined })],
  ],
  [
    "its successor comes in its place",
    "value",
    ({ edit, send }) => [edit("title", "public", 1000), send({ title: "public" })],
  ],
  [
    "two followers get different values, each of which may be the recorded one",
    "value",
    ({ edit, send }) => [edit("title", "public", 5), send({ title: "public" })],
  ],
  [
    "a filter holds back a value that they may read",
    "",
    ({ hook, sendNothing }) => [watchUrgent(hook), sendNothing()],
  ],
  [
    "a hidden value steers that filter",
    "filter",
    ({ hook, sendNothing, join }) => [watchUrgent(hook), sendNothing(), join(TRIAGE, 30_000)],
  ],
  [
    "the filter lets the event through without that value",
    "",
    ({ hook, send, join }) => [watchUrgent(hook), send({ priority: undefined }), join(TRIAGE, 30_000)],
  ],
  ["a live token is called dead", "token", ({ hook }) => hook.unlinkedAt.push(5000)],
  [
    "a dead token is",
    "",
    ({ hook, ada }) => [hook.unlinkedAt.push(5000), ada.hasToken.change(false, instant(4000))],
  ],
];

for (const [decider, setting, cases] of [
  ["scopes decide", SCOPES, underScopes],
  ["the app decides", APP, underApp],
]) {
  for (const [story, rules, change] of cases) {
    test(`where ${decider}, the model finds ${rules || "nothing"} when ${story}`, () =>
      assert.equal(rulesBrokenWhen(setting, change), rules));
  }
}
