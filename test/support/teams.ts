import { Accounts } from "../../src/auth/accounts/accounts.ts";
import { TokenCipher } from "../../src/auth/accounts/token-cipher.ts";
import { SECOND } from "../../src/runtime/clock.ts";
import { TOKENS } from "./app-api.ts";
import { serveSite, startApiSite } from "./site.ts";
import { until } from "./wait.ts";

/**
 * A site for a browser, with Ada (1) and Bob (2) in two teams. The app's API decides who sees `created`, and a scope
 * who sees `byTeam`. Both have linked their tokens.
 */
export async function serveTeams(t, { edit = (_config) => {}, ...options } = {}) {
  const withTeams = (config) => {
    const { created } = config.events;
    const query = "SELECT id, team, title FROM tickets";
    config.tools.list_tickets = { description: "List tickets", query, scope: { team: "team" } };
    created.filters = ["id", "title"];
    config.events.byTeam = {
      ...created,
      description: "My team has a ticket",
      tool: "list_tickets",
      scope: { team: "team" },
    };
    edit(config);
  };
  const site = await serveSite(t, async () => ({ edit: withTeams, ...options }), startApiSite);
  const { store, clock, config, dataDir, db } = site;
  const accounts = new Accounts({
    store,
    clock,
    api: { settings: config.api },
    cipher: new TokenCipher(dataDir),
  });
  for (const [subject, token] of Object.entries(TOKENS)) accounts.link({ subject }, { since: "" }, { token });
  await site.wakeline().sweep();

  /** Lets time pass, a second at a time, until `check` holds. */
  const passUntil = (check) => until(() => site.pass(SECOND).then(check), String(check));
  const unfinished = `SELECT 1 FROM verdicts WHERE isOpen UNION SELECT 1 FROM fanOut WHERE throughSeq < (SELECT max(seq) FROM events)
    UNION SELECT 1 FROM subscriptions WHERE endedAt IS NULL AND backlog <> '[]'`;
  return Object.assign(site, {
    passUntil,
    as: (subject) => site.mcp(site.wakeline().createKey(subject)),
    /** Each person named opens a ticket in their team, which only they may read. */
    async open(...authors) {
      const insert = db.prepare("INSERT INTO tickets (team, author, title, isOpen) VALUES (?, ?, ?, 0)");
      db.transaction(() => {
        for (const author of authors) insert.run(author, author, `Of user ${author}`);
      })();
      await site.wakeline().sweep();
    },
    /** Waits until every event has its verdicts, and has had its turn with every subscription. */
    settle: () =>
      until(() => site.pass(10 * SECOND).then(() => site.rows(unfinished).length === 0), "all is settled"),
  });
}

/** What a person does on a page. */
export function handsOn(page) {
  return {
    press: (name) => page.getByRole("button", { name }).first().click(),
    see: (text) => page.getByText(text).first().waitFor(),
    text: () => page.locator("main").innerText(),
  };
}
