import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import Database from "better-sqlite3";
import { Command } from "commander";
import { loadConfig } from "../config/load.ts";
import { silentLogger } from "../runtime/logger.ts";
import { addonPath } from "../store/addon.ts";
import { Agent } from "./demo/agent.ts";
import { writeSample } from "./init/sample.ts";
import { paint, print } from "./output.ts";
import { openServer, type RunningServer } from "./server.ts";

const EVENT = "ticket.created";
const TICKET = { title: "The printer is on fire", body: "Third floor, next to the kitchen." };

export function demoCommand(): Command {
  return new Command("demo").description("see the whole story run once, in a temporary folder").action(demo);
}

async function demo(): Promise<void> {
  const folder = mkdtempSync(join(tmpdir(), "wakeline-demo-"));
  const agents = [new Agent(), new Agent()] as const;
  let server: RunningServer | undefined;
  try {
    writeSample(folder);
    const config = loadConfig(join(folder, "config.json"));
    config.settings.listen.port = 0;
    config.settings.webhooks.trustedOrigins = await Promise.all(agents.map((agent) => agent.listen()));
    server = await openServer(config, silentLogger);
    await server.wakeline.start();
    await tellStory(server, join(folder, "app.db"), ...agents);
  } finally {
    await server?.stop();
    for (const agent of agents) agent.close();
    rmSync(folder, { recursive: true, force: true });
  }
}

async function tellStory(
  { wakeline, url }: RunningServer,
  appFile: string,
  first: Agent,
  second: Agent,
): Promise<void> {
  step(1, "A help desk keeps its tickets in SQLite. Wakeline starts beside it, read-only.");
  await first.subscribe(`${url}/mcp`, wakeline.createKey("1"), EVENT);
  await second.subscribe(`${url}/mcp`, wakeline.createKey("2"), EVENT);
  step(2, `User 1 (team 1) and user 2 (team 2) each have an agent subscribe to ${EVENT}.`);

  const ticketId = openTicket(appFile, 1, TICKET);
  const openedAt = performance.now();
  step(3, `The help desk inserts ticket ${ticketId} for team 1. It knows nothing of Wakeline.`);

  const { data } = await first.firstEvent();
  confirm(data.ticketId === ticketId, "user 1 gets the event");
  step(
    4,
    `${Math.round(performance.now() - openedAt)} ms later, user 1's agent gets a webhook, and its signature checks out:`,
    data,
  );

  const [ticket] = await first.callTool(String(data.tool), { ticketId });
  confirm(ticket?.body === TICKET.body, "the tool reads the detail");
  step(5, `The event holds only the declared fields. The agent reads the rest with ${data.tool}:`, ticket);

  // Silence proves nothing, so user 2 gets a later ticket of their own, and that must be all that they get.
  const laterId = openTicket(appFile, 2, { title: "New laptop", body: "For the new colleague." });
  await second.firstEvent();
  const hidden = await second.callTool(String(data.tool), { ticketId });
  confirm(
    second.received.every((event) => event.data.ticketId === laterId) && hidden.length === 0,
    "user 2 sees nothing of it",
  );
  step(
    6,
    `User 2's agent gets nothing about ticket ${ticketId}, and the tool shows it no row. It wakes only for team 2's ticket ${laterId}.`,
  );

  print(`\n${paint("green", "It all happened.")} To try it yourself: wakeline init`);
}

function openTicket(appFile: string, team: number, { title, body }: typeof TICKET): string {
  const app = new Database(appFile, { nativeBinding: addonPath() });
  const insert = app.prepare("INSERT INTO tickets (team_id, title, body, priority) VALUES (?, ?, ?, 'high')");
  const { lastInsertRowid } = insert.run(team, title, body);
  app.close();
  return String(lastInsertRowid);
}

function step(number: number, text: string, detail?: object): void {
  print(`${paint("bold", `${number}.`)} ${text}`);
  if (detail) print(paint("dim", `   ${JSON.stringify(detail)}`));
}

function confirm(happened: boolean, what: string): void {
  if (!happened) throw new Error(`The demo failed at: ${what}`);
}
