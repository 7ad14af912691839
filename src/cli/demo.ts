import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type Database from "better-sqlite3";
import { Command } from "commander";
import { createKey } from "../auth/keys.ts";
import { loadConfig } from "../config/load.ts";
import { silentLogger } from "../runtime/logger.ts";
import { linkToken } from "./accounts.ts";
import { withCore } from "./common/options.ts";
import { paint, print } from "./common/output.ts";
import { Agent } from "./demo/agent.ts";
import { addReply, type SampleUser, startSampleApp } from "./sample/app.ts";
import { openSample, openSampleTicket, writeSample } from "./sample/desk.ts";
import { sampleConfigFor } from "./sample.ts";
import { openServer, type RunningServer } from "./serve/server.ts";

const EVENTS = ["ticket.created", "ticket.replied"];
const TICKET = { title: "The printer is on fire", body: "Third floor, next to the kitchen." };
const REPLY = "Facilities are on their way to the third floor.";

export const demoCommand: Command = new Command("demo")
  .description("see the whole story run once, in a temporary folder")
  .action(demo);

async function demo(): Promise<void> {
  const folder = mkdtempSync(join(tmpdir(), "wakeline-demo-"));
  const configFile = join(folder, "config.json");
  const agents = [new Agent(), new Agent()] as const;
  const receivers = await Promise.all(agents.map(({ receiver }) => receiver));
  writeSample(folder);
  const db = openSample(folder);
  const app = await startSampleApp(db, 0);
  let server: RunningServer | undefined;
  try {
    writeFileSync(configFile, JSON.stringify(sampleConfigFor(app.url)));
    const config = loadConfig(configFile);
    config.settings.listen.port = 0;
    config.settings.webhooks.trustedOrigins = receivers.map(({ url }) => url);
    server = await openServer(config, silentLogger);
    await server.start();
    step(1, "A help desk has a database and an API. Wakeline starts beside it, and only reads the database.");

    for (const [i, agent] of agents.entries()) {
      const key = await signIn(configFile, app.users[i] as SampleUser);
      for (const name of EVENTS) await agent.subscribe(`${server.url}/mcp`, key, name);
    }
    step(
      2,
      `Ada and Ben sign in with their help desk tokens. Each has an agent subscribe to ${EVENTS.join(" and ")}.`,
    );
    await tellStory(folder, db, ...agents);
  } finally {
    await server?.stop();
    for (const local of [...receivers, app]) local.close();
    db.close();
    rmSync(folder, { recursive: true, force: true });
  }
}

/** Links a person's token, and returns a key with which their agent may act. */
function signIn(config: string, { token }: SampleUser): Promise<string> {
  return withCore({ config }, async (parts) => {
    const { subject } = await linkToken(parts, token);
    return createKey(parts.connections, { role: "subject", subject, acts: "all" }).key;
  });
}

async function tellStory(folder: string, db: Database.Database, ada: Agent, ben: Agent): Promise<void> {
  const ticketId = openSampleTicket(folder, TICKET.title, { body: TICKET.body });
  const openedAt = performance.now();
  step(3, `The help desk opens ticket ${ticketId} in Ada's team. It knows nothing of Wakeline.`);

  const { data } = await ada.event();
  const tookMs = Math.round(performance.now() - openedAt);
  confirm(data.ticketId === ticketId, "Ada gets the event");
  step(
    4,
    `The help desk says that Ada may see it. ${tookMs} ms in, her agent gets a webhook, and its signature checks out:`,
    data,
  );

  // Silence proves nothing, so Ben gets a later ticket of his own, and that must be all that he gets.
  const laterId = openSampleTicket(folder, "New laptop", { team: 2 });
  await ben.event();
  const hidden = await ben.callTool(String(data.tool), { ticketId });
  confirm(
    ben.received.every((event) => event.data.ticketId === laterId) && !hidden,
    "Ben sees nothing of it",
  );
  step(
    5,
    `Ben's agent gets nothing about ticket ${ticketId}, and cannot read it. It wakes only for his team's ticket ${laterId}.`,
  );

  const ticket = await ada.callTool(String(data.tool), { ticketId });
  confirm(ticket?.body === TICKET.body, "the tool reads the detail");
  step(6, `Ada's agent reads the rest with ${data.tool}:`, ticket);

  await ada.callTool("reply_to_ticket", { ticketId, text: REPLY });
  const { replies } = (await ada.callTool(String(data.tool), { ticketId })) ?? {};
  confirm(JSON.stringify(replies) === JSON.stringify([{ name: "Ada", text: REPLY }]), "the reply is Ada's");
  step(
    7,
    "It replies with reply_to_ticket, and the help desk has the reply under her name:",
    replies as object,
  );

  const replyId = addReply(db, ticketId, 1, "And bring an extinguisher.");
  const next = await ada.event(1);
  confirm(
    next.data.replyId === replyId && ada.received.length === 2,
    "only the reply by hand wakes her agent",
  );
  step(8, "Its own reply does not wake it. When Ada adds one by hand, that does:", next.data);

  print(`\n${paint("green", "It all happened.")} To try it yourself: wakeline sample`);
}

function step(number: number, text: string, detail?: object): void {
  print(`${paint("bold", `${number}.`)} ${text}`);
  if (detail) print(paint("dim", `   ${JSON.stringify(detail)}`));
}

function confirm(happened: boolean, what: string): void {
  if (!happened) throw new Error(`The demo failed at: ${what}`);
}
