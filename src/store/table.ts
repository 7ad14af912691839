import type Database from "better-sqlite3";
import type { Insertable, Selectable } from "kysely";

/** A class, so that no value out of a request can pass for one. */
class Comparison<Value> {
  constructor(
    readonly operator: "IS" | ">" | "<" | "<=",
    readonly value: Value,
  ) {}
}

/** Equality under which NULL equals NULL. */
export const is = <Value>(value: Value) => new Comparison("IS", value);
export const above = <Value>(value: Value) => new Comparison(">", value);
export const below = <Value>(value: Value) => new Comparison("<", value);
export const atMost = <Value>(value: Value) => new Comparison("<=", value);

/** Column → the value that it must have, or a comparison. A plain NULL equals nothing: ask with `is(null)`. */
type Where<Row> = { [Column in keyof Row]?: NonNullable<Row[Column]> | Comparison<Row[Column]> };

/**
 * One table's statements that need only column names, each compiled when it is first used. Any other is written with
 * kysely, for `Store.prepare`. That also suits the busiest ones, since a table takes 2 µs to build the text.
 *
 *     store.table("readers").update({ subject, name }, { readAt: now });
 *     store.table("signIns").find({ tokenHash, expiresAt: above(now) });
 *
 * Every key of an argument becomes a column of the statement, so pass a literal, and never a user's object.
 */
export class Table<Columns> {
  readonly #statements = new Map<string, Database.Statement<unknown[], Selectable<Columns>>>();

  constructor(
    private readonly db: Database.Database,
    private readonly name: string,
  ) {}

  find(where: Where<Selectable<Columns>>): Selectable<Columns> | undefined {
    return this.#prepare(`SELECT * FROM ${this.name} WHERE ${matching(where)}`).get(valuesOf(where));
  }

  all(
    where: Where<Selectable<Columns>> = {},
    orderBy?: `${keyof Columns & string}${"" | " DESC"}`,
    limit = -1,
  ): Selectable<Columns>[] {
    const order = orderBy ? `ORDER BY ${orderBy}` : "";
    const text = `SELECT * FROM ${this.name} WHERE ${matching(where)} ${order} LIMIT ?`;
    return this.#prepare(text).all(valuesOf(where), limit);
  }

  /** `onConflict` is for a row that has the same key as another. */
  insert(row: Insertable<Columns>, onConflict: "abort" | "ignore" | "replace" = "abort"): Database.RunResult {
    return this.#prepare(`INSERT OR ${onConflict} INTO ${this.name} ${rowOf(row)}`).run(Object.values(row));
  }

  /** Inserts a row, or sets these columns in the one that has its key. Unlike "replace", that keeps the others. */
  upsert(row: Insertable<Columns>): void {
    const text = `INSERT INTO ${this.name} ${rowOf(row)} ON CONFLICT DO UPDATE SET ${pairsOf(row)}`;
    this.#prepare(text).run(Object.values(row), Object.values(row));
  }

  /** Returns how many rows it changed, as `remove` does. */
  update(where: Where<Selectable<Columns>>, values: Partial<Selectable<Columns>>): number {
    const text = `UPDATE ${this.name} SET ${pairsOf(values)} WHERE ${matching(where)}`;
    return this.#prepare(text).run(Object.values(values), valuesOf(where)).changes;
  }

  remove(where: Where<Selectable<Columns>>): number {
    return this.#prepare(`DELETE FROM ${this.name} WHERE ${matching(where)}`).run(valuesOf(where)).changes;
  }

  #prepare(text: string): Database.Statement<unknown[], Selectable<Columns>> {
    const statement = this.#statements.get(text) ?? this.db.prepare(text);
    this.#statements.set(text, statement);
    return statement;
  }
}

function pairsOf(values: object): string[] {
  return Object.keys(values).map((column) => `"${column}" = ?`);
}

function rowOf(row: object): string {
  const columns = Object.keys(row).map((column) => `"${column}"`);
  return `(${columns}) VALUES (${columns.map(() => "?")})`;
}

function matching(where: object): string {
  const operatorOf = (wanted: unknown): string => (wanted instanceof Comparison ? wanted.operator : "=");
  const tests = Object.entries(where).map(([column, wanted]) => `"${column}" ${operatorOf(wanted)} ?`);
  return tests.join(" AND ") || "1";
}

function valuesOf(where: object): unknown[] {
  return Object.values(where).map((wanted) => (wanted instanceof Comparison ? wanted.value : wanted));
}
