import { Command, Option } from "commander";
import type { Connection, Rights } from "../auth/connections.ts";
import { createKey } from "../auth/keys.ts";
import type { Core } from "../core.ts";
import { isoTime, isoTimeOrNull } from "../runtime/clock.ts";
import { UsageError } from "../runtime/errors.ts";
import { digest } from "../runtime/tokens.ts";
import { onStore } from "./common/options.ts";
import { advise, print, printJson, printTable } from "./common/output.ts";

const ROLES = ["subject", "workspace", "ingest", "metrics", "admin"] as const;
const WITHOUT_TOOLS = ["ingest", "metrics", "admin"];

type Parts = Pick<Core, "settings" | "catalog" | "connections" | "members" | "accounts" | "api" | "upstream">;
type Flag = Exclude<(typeof ROLES)[number], "subject"> | "act" | "ask";
type CreateOptions = { [Name in Flag]?: true } & { subject?: string; tools?: string; label?: string };

export const keysCommand: Command = new Command("keys").description("create, list and revoke API keys");
onStore(keysCommand.command("create"), createOne)
  .description("make a key and print it, this once")
  .option("--subject <id>", "for one person, by the host app's user id")
  .option("--workspace", "for the whole workspace: it holds every scope")
  .option("--ingest", "for pushing events to /ingest")
  .option("--metrics", "for a monitor: it reads /metrics and nothing else")
  .option("--admin", "for /admin and /metrics")
  .addOption(
    new Option("--tools <a,b>", "only these tools, and the events that they read").conflicts(WITHOUT_TOOLS),
  )
  .option("--act", "may also call every tool that writes, as that person")
  .option("--ask", "each write waits for that person's approval. Without --tools, it may ask for any")
  .option("--label <text>", "what it is for, shown in listings");
onStore(keysCommand.command("list"), listAll).description("list the keys").option("--json", "print JSON");
onStore(keysCommand.command("revoke"), revokeOne)
  .description("end a key, and every subscription that it made")
  .argument("<id>", 'an id from "keys list", or the key itself');

async function createOne(parts: Parts, options: CreateOptions): Promise<void> {
  const { connections, members, accounts, api, settings } = parts;
  const [role, second] = ROLES.filter((name) => options[name] !== undefined);
  if (!role || second)
    throw new UsageError("Pass exactly one of --subject ID, --workspace, --ingest, --metrics and --admin.");
  const { subject = null, label } = options;
  if (subject === "") throw new UsageError("--subject needs the host app's id of a user.");

  const rights = rightsOf(parts, options);
  if (subject !== null) accounts.requireKnownHolder(subject);
  const since = subject === null ? "" : await members.sinceOf(subject);
  const { key, connection } = createKey(connections, { role, subject, since, ...rights, label });
  print(key);
  advise(`Created ${connection.id}. Only its hash is stored, so keep the key now.`);
  if (since === null)
    advise(`The host says that "${subject}" is not a member, so this key gets nothing until that changes.`);
  else if (subject !== null && api?.needsToken && accounts.find(subject)?.state !== "linked")
    advise(
      `"${subject}" has no live token for the app. They link one at ${settings.publicUrl}/connections, or you do with: wakeline accounts link`,
    );
}

function rightsOf({ catalog, upstream }: Parts, { subject, tools: list, act, ask }: CreateOptions): Rights {
  const noAccount = new UsageError("Only a key with --subject can write, since it does so as that person.");
  if ((act || ask) && subject === undefined) throw noAccount;
  const asks = ask ? "all" : [];
  if (list === undefined) return { tools: null, acts: act || ask ? "all" : [], asks };

  const names = list.split(",").map((name) => name.trim());
  const ofEvents = Array.from(catalog.events.values(), ({ tool }) => tool);
  const known = new Set([...catalog.tools.keys(), ...ofEvents]);
  const others = names.filter((name) => !known.has(name));
  const writing = names.filter((name) => catalog.tools.get(name)?.writes);
  if (others.length > 0 && (!upstream || others.includes("")))
    throw new UsageError(`There is no tool named "${others[0]}". The tools are: ${[...known].join(", ")}`);
  if (writing.length > 0 && subject === undefined) throw noAccount;
  // The upstream server lists its tools for each person, and says only then which of them write.
  if (others.length > 0) advise(`Taken to be the upstream server's, which may write: ${others.join(", ")}`);
  const named = subject === undefined ? [] : [...writing, ...others];
  return { tools: names.filter((name) => !writing.includes(name)), acts: act ? "all" : named, asks };
}

function listAll({ connections }: Parts, { json }: { json?: true }): void {
  const keys = connections.ofKind("key").map(describe);
  const rows = keys.map((key) => ({
    ID: key.id,
    FOR: key.subject === null ? key.role : `subject ${key.subject}`,
    TOOLS: String(key.tools ?? "all"),
    ACTS: String(key.acts),
    ASKS: String(key.asks),
    LABEL: key.label,
    "LAST USED": key.lastUsedAt ?? "never",
    SUSPENDED: key.suspendedAt,
    REVOKED: key.revokedAt,
  }));
  if (json) printJson(keys);
  else printTable(rows, "There are no keys yet. Make one with: wakeline keys create --subject ID");
}

function describe(key: Connection) {
  const { id, role, subject, tools, acts, asks, label, createdAt, lastUsedAt, suspendedAt, revokedAt } = key;
  return {
    id,
    role,
    subject,
    tools,
    acts,
    asks,
    label,
    createdAt: isoTime(createdAt),
    lastUsedAt: isoTimeOrNull(lastUsedAt),
    suspendedAt: isoTimeOrNull(suspendedAt),
    revokedAt: isoTimeOrNull(revokedAt),
  };
}

function revokeOne({ connections }: Parts, idOrKey: string): void {
  const connection = connections.find(idOrKey) ?? connections.findByKeyHash(digest(idOrKey));
  // The argument is not repeated, since it may be a mistyped key.
  if (!connection) throw new UsageError('There is no such key. "wakeline keys list" shows their ids.');
  const { id } = connection;
  advise(connections.revoke(id) ? `Revoked ${id}.` : `${id} was already revoked.`);
}
