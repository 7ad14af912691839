// The host app of the stores in this folder: its data when a release started and ran, and its config.
/** Cursors whose order in the database is not, or not always, the one in which they grow. */
const valuesOf = (n: number) => {
  const time = new Date(Date.UTC(2024, 4, 1) + n * 60_000).toISOString().slice(0, 19);
  return [n, `'${n % 2 ? time : time.replace("T", " ")}'`, `'${n + 800}'`, `'k${n + 1000}'`, "'open'"];
};

export const insert = (...list: number[]): string =>
  `INSERT INTO items (id, at, digits, code, status) VALUES ${list.map((n) => `(${valuesOf(n)})`)};`;

/** Row 295 is left out, to commit late. */
export function schemaOf(type: string): string {
  const respelled = `, tags text[] DEFAULT '{a,b}', grade char(4) DEFAULT 'A', doc jsonb DEFAULT '{"n": 9007199254740993}'`;
  const all = Array.from({ length: 300 }, (_, index) => index + 1);
  return `CREATE TABLE items (id INTEGER PRIMARY KEY, at VARCHAR(30), digits VARCHAR(9), code ${type === "postgres" ? "char(8)" : "VARCHAR(8)"},
    status VARCHAR(9) ${type === "postgres" ? respelled : ""}); ${insert(...all.filter((n) => n !== 295))}`;
}

export const WHILE_RUNNING = `${insert(301)} UPDATE items SET status = 'closed' WHERE id = 1;`;

export function eventsOf(type: string, query = "SELECT * FROM items") {
  const event = (via: string, detect: object) => ({
    description: "x",
    tool: "read",
    scope: "everyone",
    payload: { id: "integer", via: "string" },
    detect: { query: `SELECT q.*, '${via}' AS via FROM (${query}) AS q`, key: "id", ...detect },
  });
  const respelled = type === "postgres" ? ["tags", "grade", "doc"] : [];
  const changes = {
    added: "added",
    removed: "removed",
    ...Object.fromEntries(["status", ...respelled].map((field) => [field, { field }])),
  };
  return {
    ...Object.fromEntries(
      ["id", "at", "digits", "code"].map((cursor) => [cursor, event(cursor, { mode: "append", cursor })]),
    ),
    diff: event("diff", { mode: "diff", key: "code", changes }),
  };
}
