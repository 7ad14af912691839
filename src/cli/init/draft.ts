import { escapeVariables } from "../../config/expand.ts";
import type { HostTable } from "../../source/sql/tables.ts";
import type { DraftTable, Field } from "./candidates.ts";
import type { Guesses, Users } from "./guesses.ts";
import { namer, singular } from "./names.ts";

/** More events of one type than this in a minute are an import, for a team that is small enough for one node. */
const HOLD_OVER = 200;

const HEADER = `// Drafted from your database's schema. As it stands, only a workspace key sees anything.
//   1. Read each line marked GUESS, and replace each query marked FILL IN. They say who may see what.
//   2. Read the columns that the tools return.
//   3. Let people in: delete the 1 = 0 from "member".
//   4. Run: wakeline check --subject ID
// When more than holdOver of an event come within a minute, they wait for \`wakeline release\` or \`discard\`.`;

const API_EXAMPLE = `If the app has an HTTP API, you need write no permissions: the app is asked, as each person. Fill in this block,
give each tool a request in place of its "query", such as "get": "/api/items/{id}", and delete every "scope".
An event then reaches those for whom its tool's request succeeds.
"api": {
  "url": "https://app.example.com",
  "headers": { "Authorization": "Bearer {token}" },
  "whoami": { "get": "/api/me", "subject": "id", "name": "login" }
},`;

/** A picked table, with its `"scope"` line and the comment on that. */
type Drafted = DraftTable & { scopeRule: string; caveats: string[] };

/** A commented config that loads as it is, and gives no person anything until its guesses have been read. */
export function draftConfig(where: Record<string, string>, picked: DraftTable[], guesses: Guesses): string {
  const { scopes, tables } = withScopes(picked, guesses);
  const source = [
    ...Object.entries(where).map(([key, value]) => `"${key}": ${JSON.stringify(value)},`),
    ...API_EXAMPLE.split("\n").map((line) => `// ${line}`),
    ...member(guesses.users),
    ...block('"scopes": {', scopes),
    ...block('"tools": {', tables.flatMap(tool)),
    ...block('"events": {', tables.flatMap(events)),
  ];
  return `${[HEADER, ...block("{", block('"source": {', source), "}")].join("\n")}\n`;
}

function member(users: Users | undefined): string[] {
  if (!users) {
    return [
      "// FILL IN: a row while :subject, your app's user id, may use the app. For example:",
      "// SELECT created_at AS since, name FROM users WHERE id = :subject AND active",
      '"member": "SELECT 1 WHERE 1 = 0",',
    ];
  }
  const { table, key, since, name, ignored } = users;
  const columns = [since && `${since.sql} AS since`, name && `${name.sql} AS name`].filter(Boolean);
  const query = `SELECT ${columns.join(", ") || 1} FROM ${table.sql} WHERE ${key.sql} = :subject AND 1 = 0`;
  return [
    `// GUESS: people are the rows of ${text(table.name)}, and :subject is their ${text(key.name)}.`,
    since
      ? `// GUESS: ${text(since.name)} never changes, and so tells two holders of one id apart.`
      : '// FILL IN: return "AS since" a column that tells two holders of one id apart, such as a creation time.',
    ...(ignored.length > 0
      ? [`// FILL IN: leave out those who are locked out. See ${list(ignored.map(({ name }) => name))}.`]
      : []),
    `"member": ${text(query)},`,
  ];
}

/** Tables whose rows are given out by the same query share one scope. */
function withScopes(picked: DraftTable[], guesses: Guesses): { scopes: string[]; tables: Drafted[] } {
  const nameOf = namer([]);
  const names = new Map<string, string>();
  const scopes: string[] = [];
  function define(table: HostTable, query: string, comment: string): string {
    if (!names.has(query)) {
      names.set(query, nameOf(singular(table.name)));
      scopes.push(`// ${comment}`, `"${names.get(query)}": ${text(query)},`);
    }
    return names.get(query) as string;
  }

  const tables = picked.map((candidate): Drafted => {
    const { table, ids } = candidate;
    const guess = guesses.accessTo(table);
    const column = (ids.find(({ name }) => name === guess?.column.name) ?? ids[0]) as Field;
    const name = guess
      ? define(
          guess.scope.table,
          guess.scope.query,
          `GUESS: the rows of ${text(guess.scope.table.name)} that are :subject's, by ${list(guess.scope.through.map(({ name }) => name))}.`,
        )
      : define(
          table,
          `SELECT ${column.sql} AS id FROM ${table.sql} WHERE 1 = 0`,
          `FILL IN: the values of ${text(column.name)} whose rows in ${text(table.name)} :subject may see.`,
        );
    const caveats = [
      ...(guess ? [`// GUESS: whoever holds a row's ${text(column.name)} may see it.`] : []),
      ...(guess?.ignored.length ? [`// FILL IN: that takes no account of ${list(guess.ignored)}.`] : []),
    ];
    return { ...candidate, caveats, scopeRule: `"scope": { "${name}": "${column.field}" },` };
  });
  return { scopes, tables };
}

function tool({ noun, table, key, fields, leftOut, caveats, scopeRule }: Drafted): string[] {
  const match = key.map(({ sql, field }) => `${sql} = :${field}`).join(" AND ");
  const unread = list(leftOut.map(({ name }) => name));
  return block(`"get_${noun}": {`, [
    `"description": ${text(`Read one row of ${table.name}`)},`,
    `"input": ${declare(key)},`,
    ...(unread ? [`// Left out, as they may hold anything, secrets included: ${unread}.`] : []),
    `"query": ${text(`${select(table, fields)} WHERE ${match}`)},`,
    ...caveats,
    scopeRule,
  ]);
}

function events(drafted: Drafted): string[] {
  const { cursor, state } = drafted;
  const created = event(drafted, "created", cursor, cursor ? [`"cursor": "${cursor.field}",`] : []);
  if (!state) return [...drafted.caveats, ...created];
  const rules = `"changes": { "changed": { "field": "${state.field}" }, "deleted": "removed" },`;
  return [
    ...drafted.caveats,
    ...created,
    "// A diff keeps a copy of these columns for every row. Take the slashes off the next event if you want it.",
    ...event(drafted, "updated", state, [rules]).map((line) => `// ${line}`),
  ];
}

function event(drafted: Drafted, verb: string, watched: Field | undefined, rules: string[]): string[] {
  const { noun, table, key, ids, title, state, scopeRule } = drafted;
  const payload = [...new Set(title ? [...ids, title] : ids)];
  const columns = [...new Set(watched ? [...payload, watched] : payload)];
  const filters = ids.filter(({ inKey }) => !inKey);
  const happened = verb === "created" ? "was added" : `changed its ${state?.name} or was deleted`;
  return block(`"${noun}.${verb}": {`, [
    `"description": ${text(`A row of ${table.name} ${happened}`)},`,
    `"tool": "get_${noun}",`,
    ...block('"detect": {', [
      `"mode": "${verb === "created" ? "append" : "diff"}",`,
      `"query": ${text(select(table, columns))},`,
      `"key": [${list(key.map(({ field }) => field))}],`,
      ...rules,
    ]),
    `"payload": ${declare(payload)},`,
    ...(filters.length > 0 ? [`"filters": [${list(filters.map(({ field }) => field))}],`] : []),
    `"holdOver": ${HOLD_OVER},`,
    scopeRule,
  ]);
}

function select(table: HostTable, fields: Field[]): string {
  const columns = fields.map(({ name, sql, field }) => (name === field ? sql : `${sql} AS ${field}`));
  return `SELECT ${columns.join(", ")} FROM ${table.sql}`;
}

// Text holds every id exactly, even one too large for a JSON number.
function declare(fields: Field[]): string {
  return `{ ${fields.map(({ field }) => `"${field}": "string"`).join(", ")} }`;
}

function block(opening: string, lines: string[], closing = "},"): string[] {
  return [opening, ...lines.map((line) => `  ${line}`), closing];
}

function list(names: string[]): string {
  return names.map(text).join(", ");
}

/** As a JSON string that the config reader gives back unchanged. It is also safe in a comment. */
function text(value: string): string {
  return JSON.stringify(escapeVariables(value));
}
