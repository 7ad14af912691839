import { setTimeout as sleep } from "node:timers/promises";
import pLimit from "p-limit";
import { request } from "undici";
import { Accounts } from "../../src/auth/accounts/accounts.ts";
import { TokenCipher } from "../../src/auth/accounts/token-cipher.ts";
import { systemClock } from "../../src/runtime/clock.ts";
import { silentLogger } from "../../src/runtime/logger.ts";
import { openStore } from "../../src/store/open.ts";
import { subscribeAll } from "./client.ts";
import { type Benchmark, medians, slowdown, timed } from "./measure.ts";

const PEOPLE = 50;
const ANSWER_MS = 50;
/** The default of `source.api.concurrency`. */
const AT_ONCE = 4;

export const askApp: Benchmark = async (stage) => {
  const url = await (await stage.child("app", String(ANSWER_MS))).call<string>("origin");
  const api = { url, headers: { "X-Token": "{token}" }, whoami: { get: "/me", subject: "id" } };
  const tools = {
    get_ticket: { description: "A ticket", input: { ticketId: "string" }, get: "/{ticketId}" },
  };
  const wakeline = await stage.wakeline({ detect: "append", source: { api, tools } });
  linkAll(wakeline.dataDir);
  await subscribeAll(wakeline, PEOPLE, (n) => ({ user: n, name: "detected", url: `${stage.origin}/${n}` }));

  const insert = wakeline.host.prepare("INSERT INTO tickets (team_id, title) VALUES (1, 'A ticket')");
  const inTurn = pLimit(AT_ONCE);
  const ask = async () => (await request(url)).body.text();
  const time = await medians(
    { warmUp: 2, rounds: 9 },
    {
      wakeline: () => sleep(300).then(() => stage.timeDeliveries(PEOPLE, () => insert.run())),
      bare: () => timed(() => Promise.all(Array.from({ length: PEOPLE }, () => inTurn(ask)))),
    },
  );
  const work =
    "Commit to 50 people's webhooks, each confirmed by an API that takes 50 ms, against the bare requests";
  return [slowdown(work, time.wakeline, time.bare, 1.5)];
};

function linkAll(dataDir: string): void {
  const store = openStore(dataDir);
  const cipher = new TokenCipher(dataDir);
  const accounts = new Accounts({
    store,
    cipher,
    api: undefined,
    clock: systemClock,
    logger: silentLogger,
    linkUrl: "",
  });
  for (let n = 0; n < PEOPLE; n++) accounts.link({ subject: String(n) }, {}, { token: String(n) });
  store.close();
}
