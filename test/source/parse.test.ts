import assert from "node:assert/strict";
import { test } from "node:test";
import Database from "better-sqlite3";
import fc from "fast-check";
import { parameterNames, parseSql } from "../../src/source/sql/parse.ts";

const dialect = fc.constantFrom("sqlite", "postgres", "mysql");
const noise = fc.string({
  unit: fc.constantFrom(...":ab'\"`\\;-/*#$?()[] \n", ":hidden", "--", "/*", "*/", "é"),
  maxLength: 12,
});
const name = fc.constantFrom("a", "subject", "ticketId", "x_1");
const options = { seed: 7, numRuns: 1000 };

function quote(text, mark, dialect) {
  return (
    mark + (dialect === "mysql" ? text.replaceAll("\\", "\\\\") : text).replaceAll(mark, mark + mark) + mark
  );
}

/** Ways to put any text in a query, after a value, where it means nothing. */
const hiders = [
  (text, dialect) => `|| ${quote(text, "'", dialect)}`,
  (text, dialect) => `AS ${quote(text, '"', dialect)}`,
  (text) => `-- ${text.replaceAll("\n", " ")}\n`,
  (text) => `/* ${text.replaceAll("*", "")} */`,
];
const columns = fc.array(fc.tuple(name, fc.constantFrom(...hiders), noise), { minLength: 1 });
const queryOf = (list, dialect) =>
  `SELECT ${list.map(([name, hide, text]) => `:${name} ${hide(text, dialect)}`).join(", ")}`;

test("parameters are found, in order, and never inside text, names or comments", () => {
  fc.assert(
    fc.property(dialect, columns, fc.constantFrom("", ";", " ; -- :end"), (dialect, list, ending) => {
      const { parts } = parseSql(queryOf(list, dialect) + ending, dialect);
      assert.deepEqual(
        parts.flatMap((part) => part.name ?? []),
        list.map(([name]) => name),
      );
    }),
    options,
  );
});

test("SQLite gives the same answer to a query and to its parsed form", () => {
  const db = new Database(":memory:");
  const values = { a: "1", subject: "2", ticketId: "3", x_1: "4" };
  fc.assert(
    fc.property(columns, (list) => {
      const query = queryOf(list, "sqlite");
      const { parts } = parseSql(query, "sqlite");
      const parsed = db.prepare(parts.map((part) => (part.name ? "?" : part)).join(""));
      const bound = parts.flatMap((part) => values[part.name] ?? []);
      assert.deepEqual(parsed.raw().get(bound), db.prepare(query).raw().get(values));
    }),
    options,
  );
});

test("any text is refused with a reason, or parses to something that parses the same again", () => {
  const write = ({ parts }) => parts.map((part) => (part.name ? `:${part.name}` : part)).join("");
  fc.assert(
    fc.property(dialect, noise, (dialect, text) => {
      let parsed: ReturnType<typeof parseSql>;
      try {
        parsed = parseSql(text, dialect);
      } catch (error) {
        return assert.match(error.message, /^(has|holds|is) /);
      }
      assert.deepEqual(parseSql(write(parsed), dialect).parts, parsed.parts);
    }),
    { ...options, numRuns: 10_000 },
  );
});

for (const [dialect, query, expected] of [
  [
    "postgres",
    "SELECT :a::int, b::text, c[1:n], d[:e], $$ :x $$, $t$ $$ :y $t$, E'\\' :z', f ? 'k'",
    ["a", "e"],
  ],
  ["postgres", "SELECT /* /* :x */ :y */ :a, 'c:\\', :b", ["a", "b"]],
  ["mysql", "SELECT @n := 1--:a, `:x` # :y\n, 'it\\'s :z'", ["a"]],
  ["sqlite", "\uFEFFSELECT [:x], '12:30' -- don't :y\r\n, :a", ["a"]],
]) {
  test(`${dialect}: ${JSON.stringify(query)}`, () =>
    assert.deepEqual(parameterNames(parseSql(query, dialect)), expected));
}
