import assert from "node:assert/strict";
import { test } from "node:test";
import { Invites } from "../../src/auth/sign-in/invites.ts";
import { DAY, HOUR } from "../../src/runtime/clock.ts";
import { openStore } from "../../src/store/open.ts";
import { OPENED, openDesk } from "../support/desk.ts";
import { registerClient } from "../support/oauth.ts";
import { createVisitor } from "../support/visitor.ts";
import { until } from "../support/wait.ts";

const PUBLIC_URL = "https://events.example";
const NAMES = [OPENED, "ticket.found"];
const EVENTS_A_DAY = 20;
/** The longest retention is 30 days, so by now every table has reached its size. */
const SETTLED_DAY = 49;

test("over 90 days of renewals nothing lapses, and the store stops growing", async (t) => {
  const desk = await openDesk(t, { publicUrl: PUBLIC_URL });
  const { clock, receiver } = desk;
  const store = openStore(desk.options.dataDir);
  t.after(() => store.close());
  const count = (table) => store.db.prepare(`SELECT count(*) FROM "${table}"`).pluck().get();
  const tables = store.db.prepare("SELECT name FROM sqlite_schema WHERE type = 'table'").pluck().all();
  const measure = () => ({
    pages: store.db.pragma("page_count", { simple: true }),
    rows: Object.fromEntries(tables.map((table) => [table, count(table)])),
  });

  const site = { url: PUBLIC_URL, send: (url, init) => desk.wakeline.fetch(new Request(url, init)) };
  const oauth = await registerClient(site);
  const visitor = createVisitor(site.send, site.url);
  const signIn = await visitor.open(`${site.url}/connections`);
  await signIn.submit("/sign-in", { code: new Invites(store, clock).create("ada") });
  let tokens = await oauth.connect(visitor);

  // The receiver turns away the first attempt at each detected event, so every day has retries too.
  const [refused, taken] = [new Set(), new Set()];
  receiver.respond = ({ path, body }) => {
    if (body.name === "ticket.found" && !refused.has(body.eventId)) return refused.add(body.eventId) && 503;
    if (path === "/hook") taken.add(body.data.id);
    return 200;
  };

  const sizes = [];
  let cursor = null;
  for (let day = 0; day < 90; day++) {
    tokens = await oauth.refresh(tokens.refresh_token);
    assert.equal(tokens.status, 200, `the refresh on day ${day}`);
    const ada = desk.clientFor(tokens.access_token);
    const renewedAt = clock.now();
    for (const name of NAMES) {
      const { deliveryStatus, refreshBefore } = await ada.subscribe(name, receiver.delivery());
      assert.equal(deliveryStatus !== undefined, day > 0, `the lease on day ${day}`);
      assert.equal(Date.parse(refreshBefore), renewedAt + DAY);
    }
    const page = await ada.poll(OPENED, cursor);
    assert.deepEqual([page.events.length, page.truncated], [day > 0 ? EVENTS_A_DAY : 0, false]);
    cursor = page.cursor;
    // And one that its client forgets, which must lapse and be cleared away.
    await desk.subscribe(ada, { path: `/forgotten/${day}`, ttlMs: HOUR });

    const row = await desk.detect();
    await ada.rows("get_ticket", { id: row.id });
    const ids = Array.from({ length: EVENTS_A_DAY }, (_, i) => `${day}/${i}`);
    await Promise.all(
      ids.map((id) => desk.wakeline.emit(OPENED, { id, team: "red", title: "x".repeat(500) }, { id })),
    );
    const isOnlyRetryLeft = () =>
      ids.every((id) => taken.has(id)) && refused.size > day && count("outbox") === 1;
    await until(isOnlyRetryLeft, `the deliveries of day ${day}`);
    await until(() => clock.advance(60_000).then(() => count("outbox") === 0), `the retry of day ${day}`);
    assert.equal(taken.size, (day + 1) * (EVENTS_A_DAY + 1));

    if (day % 10 === 5) await desk.restart();
    await clock.advance(renewedAt + DAY - 1000 - clock.now());
    sizes.push(measure());
  }

  const [settled, last] = [sizes[SETTLED_DAY], sizes[89]];
  t.diagnostic(`pages on days 10, 50 and 90: ${[sizes[9], settled, last].map(({ pages }) => pages)}`);
  assert.deepEqual(last.rows, settled.rows);
  assert.ok(last.pages <= settled.pages * 1.03, `${settled.pages} pages grew to ${last.pages}`);
  assert.deepEqual(receiver.controls("gap").concat(receiver.controls("terminated")), []);
});
