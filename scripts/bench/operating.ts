import { execFile } from "node:child_process";
import { dirname } from "node:path";
import { promisify } from "node:util";
import { call, ingest, type Polled, subscribeAll } from "./client.ts";
import { type Benchmark, type Finding, medians, ms, slowdown, timed } from "./measure.ts";
import { BUILT_FILE, type Stage, type Wakeline } from "./stage.ts";

/** Not `restore`, which needs the server stopped, and not `backup`, which copies all of the store. */
const COMMANDS = [
  "check --subject 1",
  "config",
  "reload",
  "keys list",
  "keys create --subject 2",
  "approvals list",
  "invite --subject 2",
  "offboard --subject PERSON",
  "why --subject 1",
  "why --subject 1 --event pushed --key EVENT",
  "pause pushed",
  "release pushed",
  "discard pushed",
];
const PAGES = [
  "/",
  "/connections",
  "/metrics",
  "/admin",
  "/admin/why?subject=1",
  "/admin/why?subject=1&event=pushed&key=EVENT",
  "/admin/people",
  "/admin/person?subject=1",
  "/admin/connections",
  "/admin/subscriptions",
  "/admin/events",
  "/admin/events?id=EVENT",
  "/admin/deliveries",
  "/admin/deliveries?state=lost",
  "/admin/deliveries?subject=1",
  "/admin/deliveries?id=EVENT",
  "/admin/calls",
  "/admin/rejected",
];

const node = (args: string[], cwd?: string) => promisify(execFile)(process.execPath, args, { cwd });
const command = (server: Wakeline, line: string) =>
  node([BUILT_FILE, ...line.split(" ")], dirname(server.dataDir));

export const version: Benchmark = async () => {
  const run =
    (...args: string[]) =>
    () =>
      timed(() => node(args));
  const time = await medians(
    { warmUp: 2, rounds: 15 },
    { ours: run(BUILT_FILE, "--version"), bare: run("-e", "0") },
  );
  return [slowdown("--version, against node -e 0", time.ours, time.bare, 2.5)];
};

export const largeStore: Benchmark = async (stage) => {
  const [small, large] = [await filled(stage, 10, 1000), await filled(stage, 1000, 1_000_000)];
  const timeEach = async (lines: string[], run: (server: Server, line: string) => Promise<unknown>) => {
    const times = [];
    for (const line of lines) {
      const on = (server: Server) => {
        let person = 3;
        return () =>
          timed(() => run(server, line.replace("EVENT", server.eventId).replace("PERSON", `${person++}`)));
      };
      times.push({
        line,
        ...(await medians({ warmUp: 1, rounds: 3 }, { small: on(small), large: on(large) })),
      });
    }
    return times;
  };
  const slowest = (work: string, times: Awaited<ReturnType<typeof timeEach>>, limitMs: number): Finding[] =>
    times
      .toSorted((a, b) => b.large - a.large)
      .slice(0, 1)
      .map(({ line, small, large }) =>
        slowdown(work, large, limitMs, 1, `${line}, which takes ${ms(small)} on a small store`),
      );
  return [
    ...slowest("The slowest page on a large store, against 1 s", await timeEach(PAGES, open), 1000),
    ...slowest("The slowest command on a large store, against 3 s", await timeEach(COMMANDS, command), 3000),
  ];
};

type Server = Awaited<ReturnType<typeof filled>>;

/** Everyone has a subscription, and has been sent the last hundred events. */
async function filled(stage: Stage, people: number, events: number) {
  const server = await stage.wakeline();
  for (let added = 0; added < events; added += 1000) await ingest(server, 1000);
  await subscribeAll(server, people, (user) => ({ user, url: `${stage.origin}/${user}` }));
  const poll = (cursor?: string) => call<Polled>(server, 1, "events/poll", { name: "pushed", cursor });
  const { cursor } = await poll();
  await stage.timeDeliveries(100 * people, () => ingest(server, 100));
  const { eventId } = (await poll(cursor)).events[0] as { eventId: string };
  const adminKey = (await command(server, "keys create --admin")).stdout.trim();
  return { ...server, adminKey, eventId, cookie: await signIn(server) };
}

/** Returns the cookies of a browser in which person 1 has signed in. */
async function signIn(server: Wakeline): Promise<string> {
  const cookiesOf = ({ headers }: Response) =>
    headers
      .getSetCookie()
      .map((line) => line.split(";")[0])
      .join("; ");
  const code = (await command(server, "invite --subject 1")).stdout.trim();
  const page = await fetch(`${server.origin}/connections`);
  const hidden = (await page.text()).matchAll(/type="hidden" name="(\w+)" value="([^"]*)"/g);
  const body = new URLSearchParams([
    ...Array.from(hidden, ([, name = "", value = ""]) => [name, value]),
    ["code", code],
  ]);
  const cookie = cookiesOf(page);
  const answer = await fetch(`${server.origin}/sign-in`, {
    method: "POST",
    headers: { cookie },
    body,
    redirect: "manual",
  });
  return `${cookie}; ${cookiesOf(answer)}`;
}

async function open({ origin, adminKey, cookie }: Server, path: string): Promise<void> {
  const response = await fetch(origin + path, { headers: { authorization: `Bearer ${adminKey}`, cookie } });
  const text = await response.text();
  if (!response.ok || text.includes("<h1>Sign in"))
    throw new Error(`${path} was not shown: ${response.status}`);
}
