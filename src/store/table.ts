import type Database from "better-sqlite3";
import type { Insertable, Selectable } from "kysely";

/** A class, so that no value out of a request can pass for one. */
class Operation<Operator extends string, Value> {
  constructor(
    readonly operator: Operator,
    readonly value: Value,
  ) {}
}

/** Equality under which NULL equals NULL. */
export const is = <Value>(value: Value) => new Operation("IS", value);
export const isNot = <Value>(value: Value) => new Operation("IS NOT", value);
export const above = <Value>(value: Value) => new Operation(">", value);
export const below = <Value>(value: Value) => new Operation("<", value);
export const atMost = <Value>(value: Value) => new Operation("<=", value);
/** As a column's new value: adds to the one that it has. */
export const plus = (count: number) => new Operation("+", count);

type Comparison<Value> = Operation<"IS" | "IS NOT" | ">" | "<" | "<=", Value>;
/** Column → the value that it must have, or a comparison. A plain NULL equals nothing: ask with `is(null)`. */
export type Where<Row> = { [Column in keyof Row]?: NonNullable<Row[Column]> | Comparison<Row[Column]> };
type Changes<Row> = { [Column in keyof Row]?: Row[Column] | Operation<"+", Row[Column]> };
type Order<Row> = `${keyof Row & string}${"" | " DESC" | `, ${keyof Row & string}`}`;

/** Compiled statements, filed under their verb and then under each operator and column in turn. */
interface Shapes {
  next: Map<string, Shapes>;
  statement?: Database.Statement<[unknown[]]>;
}

/**
 * One table's statements that need only column names, each compiled when it is first used. Any other is written with
 * kysely, for `Store.prepare`.
 *
 *     store.table("readers").update({ subject, name }, { readAt: now });
 *     store.table("signIns").find({ tokenHash, expiresAt: above(now) });
 *
 * Every key of an argument becomes a column of the statement, so pass a literal, and never a user's object.
 */
export class Table<Columns, Row extends object = Selectable<Columns>> {
  readonly #shapes: Shapes = { next: new Map() };

  constructor(
    private readonly db: Database.Database,
    private readonly name: string,
  ) {}

  find(where: Where<Row>): Row | undefined {
    return this.#execute("get", "find", [where], () => this.#select(where));
  }

  all(where: Where<Row> = {}, orderBy?: Order<Row>, limit = -1): Row[] {
    const text = (): string => `${this.#select(where, orderBy)} LIMIT ?`;
    return this.#execute("all", `all ${orderBy}`, [where, { limit }], text);
  }

  /** The connection can do nothing else until the loop over this ends. */
  iterate(where: Where<Row>, orderBy: Order<Row>): Iterable<Row> {
    return this.#execute("iterate", `iterate ${orderBy}`, [where], () => this.#select(where, orderBy));
  }

  /** `onConflict` is for a row that has the same key as another. */
  insert(row: Insertable<Columns>, onConflict: "abort" | "ignore" | "replace" = "abort"): Database.RunResult {
    const text = (): string => `INSERT OR ${onConflict} INTO ${this.name} ${rowOf(row)}`;
    return this.#execute("run", onConflict, [row], text);
  }

  /** Inserts a row, or makes `changes` in the one that has its key. Unlike "replace", that keeps its other columns. */
  upsert(row: Insertable<Columns>, changes = row as Changes<Row>): void {
    const text = (): string =>
      `INSERT INTO ${this.name} ${rowOf(row)} ON CONFLICT DO UPDATE SET ${pairsOf(changes)}`;
    this.#execute("run", "upsert", [row, changes], text);
  }

  /** Returns how many rows it changed, as `remove` does. */
  update(where: Where<Row>, changes: Changes<Row>): number {
    const text = (): string => `UPDATE ${this.name} SET ${pairsOf(changes)} WHERE ${matching(where)}`;
    return this.#execute("run", "update", [changes, where], text).changes;
  }

  remove(where: Where<Row>): number {
    const text = (): string => `DELETE FROM ${this.name} WHERE ${matching(where)}`;
    return this.#execute("run", "remove", [where], text).changes;
  }

  removeSome(where: Where<Row>, limit: number): number {
    const text = (): string =>
      `DELETE FROM ${this.name} WHERE rowid IN (SELECT rowid FROM ${this.name} WHERE ${matching(where)} LIMIT ?)`;
    return this.#execute("run", "removeSome", [where, { limit }], text).changes;
  }

  #select(where: Where<Row>, orderBy?: string): string {
    return `SELECT * FROM ${this.name} WHERE ${matching(where)} ${orderBy ? `ORDER BY ${orderBy}` : ""}`;
  }

  /** `parts` hold the values in the order of the text, which is built only once: that takes longer than most statements. */
  #execute<Method extends "get" | "all" | "iterate" | "run">(
    method: Method,
    verb: string,
    parts: object[],
    text: () => string,
  ): ReturnType<Database.Statement<unknown[], Row>[Method]> {
    const values: unknown[] = [];
    let shapes = under(this.#shapes, verb);
    for (const part of parts) {
      for (const column of Object.keys(part)) {
        const given = (part as Record<string, unknown>)[column];
        values.push(given instanceof Operation ? given.value : given);
        shapes = under(given instanceof Operation ? under(shapes, given.operator) : shapes, column);
      }
      shapes = under(shapes, ";");
    }
    shapes.statement ??= this.db.prepare(text());
    return shapes.statement[method](values) as never;
  }
}

function under({ next }: Shapes, step: string): Shapes {
  if (!next.has(step)) next.set(step, { next: new Map() });
  return next.get(step) as Shapes;
}

function pairsOf(changes: object): string[] {
  return Object.entries(changes).map(([column, value]) =>
    value instanceof Operation ? `"${column}" = "${column}" ${value.operator} ?` : `"${column}" = ?`,
  );
}

function rowOf(row: object): string {
  const columns = Object.keys(row).map((column) => `"${column}"`);
  return `(${columns}) VALUES (${columns.map(() => "?")})`;
}

function matching(where: object): string {
  const operatorOf = (wanted: unknown): string => (wanted instanceof Operation ? wanted.operator : "=");
  const tests = Object.entries(where).map(([column, wanted]) => `"${column}" ${operatorOf(wanted)} ?`);
  return tests.join(" AND ") || "1";
}
