import { escapeVariables } from "../../config/expand.ts";
import type { Dialect } from "../../source/sql/parse.ts";
import type { HostColumn } from "../../source/sql/tables.ts";
import { type DraftTable, type Field, holdsBytes } from "./candidates.ts";
import type { Guesses, Users } from "./guesses.ts";
import { namer, singular } from "./names.ts";

/** More events of one type than this in a minute are an import, for a team that is small enough for one node. */
const HOLD_OVER = 200;

const HOLD_NOTE =
  "// When more than holdOver of an event come within a minute, they wait for `wakeline release` or `discard`.";

const SCOPES_HEADER = `// Drafted from your database's schema. As it stands, only a workspace key sees anything.
//   1. Read each line marked GUESS, and replace each query marked FILL IN. They say who may see what.
//   2. Read the columns that the tools return.
//   3. Let people in: delete the 1 = 0 from "member".
//   4. Run: wakeline check --subject ID
// If the app has an HTTP API, you need write no permissions. Draft again with --url, and the app is asked instead.`;

const API_HEADER = `// Drafted from your database's schema. An event reaches those to whom the app shows its item, so there are no scopes.
//   1. Compare each line marked GUESS with the manual of the app's API.
//   2. Link your own token: wakeline accounts link
//   3. Run: wakeline check --subject ID`;

const AS_TEXT: Record<Dialect, (sql: string) => string> = {
  sqlite: (sql) => `CAST(${sql} AS TEXT)`,
  mysql: (sql) => `CONVERT(${sql} USING utf8mb4)`,
  postgres: (sql) => `convert_from(${sql}, 'UTF8')`,
};

/** The app: the keys of `source` that say where its database is, and its API's address if that is to be asked. */
interface App {
  where: Record<string, string>;
  dialect: Dialect;
  apiUrl: string | undefined;
}

/** A table's `"scope"` line, and the comments on that. */
type Access = { scopeRule: string; caveats: Lines };

/** A picked table. It has no `access` where the app is asked. */
type Drafted = DraftTable & { dialect: Dialect; access: Access | undefined };

/** Lines of the config. Those that do not apply are left out. */
type Lines = (string | false | undefined)[];

/** A commented config that loads as it is. Nobody gets an event unless the app allows it, or the operator edits `member`. */
export function draftConfig(app: App, picked: DraftTable[], guesses: Guesses): string {
  const { where, dialect, apiUrl } = app;
  const scopes = apiUrl === undefined ? draftScopes(guesses) : undefined;
  const tables = picked.map((table): Drafted => ({ ...table, dialect, access: scopes?.accessTo(table) }));
  const source = [
    ...Object.entries(where).map(([key, value]) => `"${key}": ${JSON.stringify(value)},`),
    ...member(guesses.users, app),
    ...(apiUrl === undefined ? block('"scopes": {', scopes?.lines ?? []) : api(apiUrl, guesses.users)),
    ...block('"tools": {', tables.flatMap(tool)),
    ...block('"events": {', tables.flatMap(events)),
  ];
  const header = apiUrl === undefined ? SCOPES_HEADER : API_HEADER;
  return `${[header, HOLD_NOTE, ...block("{", block('"source": {', source), "}")].join("\n")}\n`;
}

function api(url: string, users: Users | undefined): string[] {
  const id = users ? `their ${text(users.key.name)} in ${text(users.table.name)}` : "their id";
  return block('"api": {', [
    `"url": ${text(url)},`,
    '// GUESS: how the app takes a person\'s own token. An app that needs a session takes "login" instead.',
    '"headers": { "Authorization": "Bearer {token}" },',
    `// GUESS: the request that says whose a token is, and where its answer has ${id}.`,
    '"whoami": { "get": "/api/me", "subject": "id" },',
  ]);
}

function member(users: Users | undefined, { dialect, apiUrl }: App): Lines {
  const isShut = apiUrl === undefined;
  if (!users) {
    return [
      "// FILL IN: a row while :subject, your app's user id, may use the app. For example:",
      "// SELECT created_at AS since, name FROM users WHERE id = :subject AND active",
      isShut ? '"member": "SELECT 1 WHERE 1 = 0",' : '// "member": "…",',
    ];
  }
  const { table, key, since, name, ignored } = users;
  const columns = [
    since && `${read(since, dialect)} AS since`,
    name && `${read(name, dialect)} AS name`,
  ].filter(Boolean);
  const query = `SELECT ${columns.join(", ") || 1} FROM ${table.sql} WHERE ${key.sql} = :subject${isShut ? " AND 1 = 0" : ""}`;
  return [
    `// GUESS: people are the rows of ${text(table.name)}, and :subject is their ${text(key.name)}.`,
    since
      ? `// GUESS: ${text(since.name)} never changes, and so tells two holders of one id apart.`
      : '// FILL IN: return "AS since" a column that tells two holders of one id apart, such as a creation time.',
    ignored.length > 0 && `// FILL IN: leave out those who are locked out. See ${namesOf(ignored)}.`,
    `"member": ${text(query)},`,
  ];
}

/** The lines of `scopes`, which grow as it is asked about tables. Those given out by the same query share one scope. */
function draftScopes(guesses: Guesses): { lines: string[]; accessTo(table: DraftTable): Access } {
  const nameOf = namer([]);
  const names = new Map<string, string>();
  const lines: string[] = [];

  function accessTo({ table, ids }: DraftTable): Access {
    const guess = guesses.accessTo(table);
    const column = (ids.find(({ name }) => name === guess?.column.name) ?? ids[0]) as Field;
    const query = guess?.query ?? `SELECT ${column.sql} AS id FROM ${table.sql} WHERE 1 = 0`;
    const held = guess?.to ?? table;
    if (!names.has(query)) {
      names.set(query, nameOf(singular(held.name)));
      const comment = guess
        ? `// GUESS: the rows of ${text(held.name)} that are :subject's, by ${namesOf(guess.through)}.`
        : `// FILL IN: the values of ${text(column.name)} whose rows in ${text(held.name)} :subject may see.`;
      lines.push(comment, `"${names.get(query)}": ${text(query)},`);
    }
    const caveats = guess && [
      `// GUESS: whoever holds a row's ${text(column.name)} may see it.`,
      guess.ignored.length > 0 && `// FILL IN: that takes no account of ${list(guess.ignored)}.`,
    ];
    return { caveats: caveats ?? [], scopeRule: `"scope": { "${names.get(query)}": "${column.field}" },` };
  }
  return { lines, accessTo };
}

function tool(drafted: Drafted): string[] {
  const { noun, table, key, fields, leftOut, access } = drafted;
  const match = key.map(({ sql, field }) => `${sql} = :${field}`).join(" AND ");
  const path = ["/api", encodeURIComponent(table.name), ...key.map(({ field }) => `{${field}}`)].join("/");
  const reading = access
    ? [
        leftOut.length > 0 &&
          `// Left out, as they may hold anything, secrets included: ${namesOf(leftOut)}.`,
        `"query": ${text(`${select(drafted, fields)} WHERE ${match}`)},`,
        ...access.caveats,
        access.scopeRule,
      ]
    : [
        "// GUESS: where the app shows one of these, to those who may see it and to nobody else.",
        `"get": ${text(path)},`,
      ];
  return block(`"get_${noun}": {`, [
    `"description": ${text(`Read one row of ${table.name}`)},`,
    `"input": ${declare(key)},`,
    ...reading,
  ]);
}

function events(drafted: Drafted): Lines {
  const { cursor, state, access } = drafted;
  const created = event(drafted, "created", cursor, cursor && `"cursor": "${cursor.field}",`);
  const lines = [...(access?.caveats ?? []), ...created];
  if (!state) return lines;
  // Where the app is asked, a deletion would reach nobody, since the app no longer shows the item.
  const rules = `"changes": { "changed": { "field": "${state.field}" }${access ? ', "deleted": "removed"' : ""} },`;
  return [
    ...lines,
    "// A diff keeps a copy of these columns for every row. Take the slashes off the next event if you want it.",
    ...event(drafted, "updated", state, rules).map((line) => `// ${line}`),
  ];
}

function event(drafted: Drafted, verb: string, watched: Field | undefined, rules?: string): string[] {
  const { noun, table, key, ids, since, title, state, access } = drafted;
  const payload = [...new Set(title ? [...ids, title] : ids)];
  const columns = [...new Set([...payload, watched ?? [], since ?? []].flat())];
  const filters = ids.filter(({ inKey }) => !inKey);
  const happened =
    verb === "created" ? "was added" : `changed its ${state?.name}${access ? " or was deleted" : ""}`;
  return block(`"${noun}.${verb}": {`, [
    `"description": ${text(`A row of ${table.name} ${happened}`)},`,
    `"tool": "get_${noun}",`,
    ...block('"detect": {', [
      `"mode": "${verb === "created" ? "append" : "diff"}",`,
      `"query": ${text(select(drafted, columns))},`,
      `"key": [${list(key.map(({ field }) => field))}],`,
      since && `"since": "${since.field}",`,
      rules,
    ]),
    `"payload": ${declare(payload)},`,
    filters.length > 0 && `"filters": [${list(filters.map(({ field }) => field))}],`,
    `"holdOver": ${HOLD_OVER},`,
    access?.scopeRule,
  ]);
}

function select({ table, dialect }: Drafted, fields: Field[]): string {
  const columns = fields.map((one) =>
    one.name === one.field && !holdsBytes(one) ? one.sql : `${read(one, dialect)} AS ${one.field}`,
  );
  return `SELECT ${columns.join(", ")} FROM ${table.sql}`;
}

function read(column: HostColumn, dialect: Dialect): string {
  return holdsBytes(column) ? AS_TEXT[dialect](column.sql) : column.sql;
}

// Text holds every id exactly, even one too large for a JSON number.
function declare(fields: Field[]): string {
  return `{ ${fields.map(({ field }) => `"${field}": "string"`).join(", ")} }`;
}

function block(opening: string, lines: Lines, closing = "},"): string[] {
  return [opening, ...lines.flatMap((line) => (line ? `  ${line}` : [])), closing];
}

function list(names: string[]): string {
  return names.map(text).join(", ");
}

function namesOf(named: { name: string }[]): string {
  return list(named.map(({ name }) => name));
}

/** As a JSON string that the config reader gives back unchanged. It is also safe in a comment. */
function text(value: string): string {
  return JSON.stringify(escapeVariables(value));
}
