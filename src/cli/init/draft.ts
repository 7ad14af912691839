import { escapeVariables } from "../../config/expand.ts";
import type { HostAddress } from "../../source/sql/host.ts";
import type { Candidate, Field } from "./candidates.ts";
import type { Table } from "./tables.ts";

/** More events of one type than this in a minute are an import, for a team that is small enough for one node. */
const HOLD_OVER = 200;

/** A commented config that loads as it is, and gives no person anything until its permissions are written. */
export function draftConfig(
  address: HostAddress,
  candidates: Candidate[],
  skipped: [Table, string][],
): string {
  const where = "path" in address ? `"path": ${text(address.path)}` : '"url": "${DATABASE_URL}"';
  const lines = [
    "// Drafted from your database's schema. As it stands, only a workspace key sees anything.",
    "//   1. Delete the tables that you do not want, from scopes, tools and events.",
    "//   2. Read the columns that are left. Secrets were recognised by name and type alone.",
    "//   3. Replace each query marked FILL IN.",
    "//   4. Run: wakeline check --subject ID",
    "// When more than holdOver of an event come within a minute, they wait for `wakeline release` or `discard`.",
    ...skipped.map(([table, reason]) => `// The table ${text(table.name)} is left out: ${reason}.`),
    ...block(
      "{",
      [
        ...block('"source": {', [
          `"type": "${address.type}",`,
          `${where},`,
          "// FILL IN: a row while :subject, your app's user id, may use the app. For example:",
          "// SELECT 1 FROM users WHERE id = :subject AND active",
          '"member": "SELECT 1 WHERE 1 = 0",',
          ...block('"scopes": {', candidates.flatMap(scope)),
          ...block('"tools": {', candidates.flatMap(tool)),
          ...block('"events": {', candidates.flatMap(events)),
        ]),
      ],
      "}",
    ),
  ];
  return `${lines.join("\n")}\n`;
}

function scope({ noun, table, key }: Candidate): string[] {
  const column = key[0]?.sql;
  return [
    `// FILL IN: the values of ${text(key[0]?.name)} whose rows in ${text(table.name)} :subject may see.`,
    `"${noun}": ${text(`SELECT ${column} AS id FROM ${table.sql} WHERE 1 = 0`)},`,
  ];
}

function tool(candidate: Candidate): string[] {
  const { noun, table, key, fields, leftOut } = candidate;
  const match = key.map(({ sql, field }) => `${sql} = :${field}`).join(" AND ");
  return block(`"get_${noun}": {`, [
    `"description": ${text(`Read one row of ${table.name}`)},`,
    `"input": ${declare(key)},`,
    ...leftOut.map(({ name }) => `// ${text(name)} is left out: it may be a secret, binary or JSON.`),
    `"query": ${text(`${select(table, fields)} WHERE ${match}`)},`,
    scopeRule(candidate),
  ]);
}

function events(candidate: Candidate): string[] {
  const { cursor, state } = candidate;
  const created = event(candidate, "created", cursor, cursor ? [`"cursor": "${cursor.field}",`] : []);
  if (!state) return created;
  const rules = `"changes": { "changed": { "field": "${state.field}" }, "deleted": "removed" },`;
  return [
    ...created,
    "// A diff keeps a copy of these columns for every row. Take the slashes off the next event if you want it.",
    ...event(candidate, "updated", state, [rules]).map((line) => `// ${line}`),
  ];
}

function event(candidate: Candidate, verb: string, watched: Field | undefined, rules: string[]): string[] {
  const { noun, table, key, title, state } = candidate;
  const payload = [...key, title, state].filter((field) => field !== undefined);
  const columns = [...new Set(watched ? [...payload, watched] : payload)];
  const happened = verb === "created" ? "was added" : `changed its ${state?.name} or was deleted`;
  return block(`"${noun}.${verb}": {`, [
    `"description": ${text(`A row of ${table.name} ${happened}`)},`,
    `"tool": "get_${noun}",`,
    ...block('"detect": {', [
      `"mode": "${verb === "created" ? "append" : "diff"}",`,
      `"query": ${text(select(table, columns))},`,
      `"key": [${key.map(({ field }) => `"${field}"`).join(", ")}],`,
      ...rules,
    ]),
    `"payload": ${declare(payload)},`,
    `"holdOver": ${HOLD_OVER},`,
    scopeRule(candidate),
  ]);
}

function scopeRule({ noun, key }: Candidate): string {
  return `"scope": { "${noun}": "${key[0]?.field}" },`;
}

function select(table: Table, fields: Field[]): string {
  const columns = fields.map(({ name, sql, field }) => (name === field ? sql : `${sql} AS ${field}`));
  return `SELECT ${columns.join(", ")} FROM ${table.sql}`;
}

// Text holds every id exactly, even one too large for a JSON number.
function declare(fields: Field[]): string {
  const typeOf = ({ type }: Field): string => (/^bool/i.test(type) ? "boolean" : "string");
  return `{ ${fields.map((field) => `"${field.field}": "${typeOf(field)}"`).join(", ")} }`;
}

function block(opening: string, lines: string[], closing = "},"): string[] {
  return [opening, ...lines.map((line) => `  ${line}`), closing];
}

/** As a JSON string that the config reader gives back unchanged. It is also safe in a comment. */
function text(value = ""): string {
  return JSON.stringify(escapeVariables(value));
}
