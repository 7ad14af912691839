import { execFileSync } from "node:child_process";
import { cpSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { parse } from "jsonc-parser";
import { mcpClient } from "./client.ts";
import { tempFolder } from "./folder.ts";
import { startReceiver } from "./receiver.ts";
import { startServer, writeConfig } from "./server.ts";

/** Serves a copy of an example, with a receiver that it trusts. The copy has no node_modules above it. */
export async function serveExample(t, name: string, { env = {}, settings = {} } = {}) {
  const folder = tempFolder();
  cpSync(join("examples", name), folder, {
    recursive: true,
    filter: (path) => !/[\\/]data$|\.db/.test(path),
  });
  const receiver = await startReceiver(t);
  const config = parse(readFileSync(join(folder, "config.json"), "utf8"));
  const webhooks = { ...settings.webhooks, trustedOrigins: [receiver.origin] };
  writeConfig(folder, { ...config, ...settings, webhooks });
  const server = await startServer(t, folder, { env });
  const connect = async (...flags: string[]) => mcpClient(server.endpoint, await server.key(...flags));
  return { server, folder, receiver, connect };
}

/** The same for an example with a database, which `play` changes. */
export async function playExample(t, name: string, more = {}) {
  const env = { ...more, EXAMPLE_DB: join(tempFolder(), "app.db") };
  const play = (...scenes: string[]) =>
    execFileSync(process.execPath, [join("examples", name, "play.js"), ...scenes], { env });
  play();
  return { play, database: env.EXAMPLE_DB, ...(await serveExample(t, name, { env })) };
}

/** Starts a watch by polling. The function that it returns gives the `data` of every event since. */
export async function follow(client, name: string, args = {}) {
  const { cursor } = await client.poll(name, null, { arguments: args });
  return async () => (await client.poll(name, cursor, { arguments: args })).events.map(({ data }) => data);
}
