import { sql } from "kysely";
import type { Row } from "../contract.ts";
import type { Cursor, RowKey } from "../detection.ts";
import { idText } from "../ids.ts";
import type { Column, Purpose, Result, Statement } from "./driver.ts";
import { BadValue, type Fragment, type Host, orIfBadValue, type Values } from "./host.ts";
import { type ParsedSql, parameterNames } from "./parse.ts";
import { bytesOf, indexOfColumn, integerOf, readable, requireColumns, toRows } from "./values.ts";

/** Rows per read. A host with a rollback journal cannot commit during one. */
const PAGE_ROWS = 2000;
/** A page this slow has no index behind it and costs the same at any size, so fewer and larger ones are read. */
const SLOW_PAGE_MS = 100;
const LARGE_PAGE_ROWS = 32_000;
const KEYS_PER_LOOKUP = 256;
const NULL_KEY_ROWS = 100;

/** A configured query, used as a table: read in order, or looked up by key. */
export class Relation {
  #columns: Column[] | undefined;

  constructor(
    private readonly host: Host,
    private readonly query: ParsedSql,
    /** Rows have these columns under this spelling. The query must return the `required` ones. */
    private readonly names: { declared: readonly string[]; required: readonly string[] },
  ) {}

  /** The rows with these keys, compared as exact text, one answer per key. */
  async find(by: readonly string[], keys: RowKey[], values: Values, purpose: Purpose) {
    const found = new Map<string, Row>();
    const usable = keys.filter((key) => key.length === by.length);
    for (let start = 0; start < usable.length; start += KEYS_PER_LOOKUP) {
      const batch = usable.slice(start, start + KEYS_PER_LOOKUP);
      for (const row of await this.#lookUp(by, batch, values, purpose)) {
        const key = JSON.stringify(by.map((name) => idText(row[name])));
        if (!found.has(key)) found.set(key, row);
      }
    }
    return keys.map((key) => found.get(JSON.stringify(key)));
  }

  async count(name: string, values: Values): Promise<number> {
    const column = await this.#column(name, "access");
    const query = sql`SELECT COUNT(DISTINCT ${ref(column)}) FROM (${this.host.bind(this.query, values)}) AS q`;
    const result = await this.host.run(this.host.compile(query), "locate").catch(orIfBadValue(undefined));
    return Number(result?.rows[0]?.[0] ?? 0);
  }

  async greatest(name: string): Promise<Cursor | undefined> {
    const column = await this.#column(name, "sweep");
    const rest = sql`WHERE ${ref(column)} IS NOT NULL ORDER BY ${ref(column)} DESC LIMIT 1`;
    const result = await this.#select(rest, {}, (statement) => this.host.run(statement, "sweep"));
    const value = result.rows[0]?.[indexOfColumn(result, name)];
    if (value instanceof Uint8Array)
      throw new Error(`the cursor ${name} is binary; use a number, time or text`);
    return readable(value) as Cursor | undefined;
  }

  /**
   * Every row, or those whose first `order` column is at least `from`, a short read at a time. Each page starts
   * at the last one's final values, so a host that writes meanwhile cannot push a row between two pages.
   */
  async *scan(
    order: readonly string[],
    from?: Cursor,
    run = (statement: Statement) => this.host.run(statement, "sweep"),
  ): AsyncIterable<Row[]> {
    const columns: Fragment[] = [];
    for (const name of order) columns.push(ref(await this.#column(name, "sweep")));
    const start = from === undefined ? sql`1 = 1` : sql`${columns[0]} >= ${this.#cursorValue(from)}`;
    const complete = sql.join(
      columns.map((column) => sql`${column} IS NOT NULL`),
      sql` AND `,
    );
    let [bound, limit, previous] = [start, PAGE_ROWS, [] as unknown[][]];
    for (;;) {
      const began = performance.now();
      const rest = sql`WHERE ${bound} AND ${complete} ORDER BY ${sql.join(columns)} LIMIT ${sql.lit(limit)}`;
      const result = await this.#select(rest, {}, run);
      const wasSlow = performance.now() - began > SLOW_PAGE_MS;
      const indexes = order.map((name) => indexOfColumn(result, name));
      const fresh = withoutOverlap(result.rows, previous, indexes);
      yield toRows({ ...result, rows: fresh }, this.names.declared);
      if (result.rows.length < limit) break;

      previous = result.rows;
      const last = indexes.map((index) => previous.at(-1)?.[index]);
      bound = this.#atLeast(columns, last);
      // Rows that the database sorts as equal have to fit in one page.
      if (fresh.length < limit / 2 || (wasSlow && limit < LARGE_PAGE_ROWS)) limit *= 2;
    }
    // Rows with a NULL have no place in the order. A few are passed on, so that the operator hears of them.
    const nullable = from === undefined ? columns : columns.slice(1);
    if (nullable.length === 0) return;
    const hasNull = sql.join(
      nullable.map((column) => sql`${column} IS NULL`),
      sql` OR `,
    );
    const rest = sql`WHERE ${start} AND (${hasNull}) LIMIT ${sql.lit(NULL_KEY_ROWS)}`;
    yield toRows(await this.#select(rest, {}, run), this.names.declared);
  }

  // The database's own comparison can use an index and finds at least the rows wanted. `find` then picks.
  async #lookUp(by: readonly string[], keys: RowKey[], values: Values, purpose: Purpose): Promise<Row[]> {
    const columns: Column[] = [];
    for (const name of by) columns.push(await this.#column(name, purpose));
    const select = async (operand: (column: Column) => Fragment): Promise<Row[]> => {
      const tests = columns.map((column, index) => {
        const texts = [...new Set(keys.map((key) => key[index] ?? ""))];
        return sql`${operand(column)} IN (${sql.join(padded(texts.flatMap((text) => this.#spellings(text, column))))})`;
      });
      const rest = sql`WHERE ${sql.join(tests, sql` AND `)}`;
      const result = await this.#select(rest, values, (statement) => this.host.run(statement, purpose));
      return toRows(result, this.names.declared);
    };
    try {
      return await select(ref);
    } catch (error) {
      if (!(error instanceof BadValue)) throw error;
      // One impossible id must not hide the others in its batch.
      const text = sql.raw(this.host.dialect === "mysql" ? "CHAR" : "text");
      return select((column) => sql`CAST(${ref(column)} AS ${text})`).catch(orIfBadValue([]));
    }
  }

  /** The stored values that read as this text. Any SQLite column can hold any type. */
  #spellings(text: string, column: Column): unknown[] {
    if (this.host.dialect === "postgres" && text.includes("\0")) return [];
    if (this.host.dialect !== "sqlite") return [column.isBinary ? (bytesOf(text) ?? null) : text];
    const number = integerOf(text) ?? (String(Number(text)) === text ? Number(text) : null);
    return [text, number, bytesOf(text) ?? null];
  }

  // An integer too large for a number was kept as text, which SQLite would sort after every integer.
  #cursorValue(cursor: Cursor): unknown {
    const isLarge = this.host.dialect === "sqlite" && Number(cursor) > Number.MAX_SAFE_INTEGER;
    return (isLarge && integerOf(String(cursor))) || cursor;
  }

  #atLeast([column, ...others]: Fragment[], [value, ...rest]: unknown[]): Fragment {
    if (others.length === 0) return sql`${column} >= ${value}`;
    if (this.host.dialect !== "mysql")
      return sql`(${sql.join([column, ...others])}) >= (${sql.join([value, ...rest])})`;
    // MySQL uses no index to compare rows.
    return sql`(${column} > ${value} OR (${column} = ${value} AND ${this.#atLeast(others, rest)}))`;
  }

  async #column(name: string, purpose: Purpose): Promise<Column> {
    const nulls = Object.fromEntries(parameterNames(this.query).map((parameter) => [parameter, null]));
    const columns =
      this.#columns ??
      (await this.#select(sql`LIMIT 0`, nulls, (statement) => this.host.run(statement, purpose))).columns;
    requireColumns({ columns }, [name]);
    return columns[indexOfColumn({ columns }, name)] as Column;
  }

  async #select(rest: Fragment, values: Values, run: (statement: Statement) => Promise<Result>) {
    try {
      const result = await run(
        this.host.compile(sql`SELECT * FROM (${this.host.bind(this.query, values)}) AS q ${rest}`),
      );
      requireColumns(result, this.names.required);
      this.#columns = result.columns;
      return result;
    } catch (error) {
      // The host's schema may have changed.
      if (!(error instanceof BadValue)) this.#columns = undefined;
      throw error;
    }
  }
}

function ref({ name }: Column): Fragment {
  return sql`q.${sql.id(name)}`;
}

// A few list lengths make a few distinct statements, which the drivers keep prepared.
function padded(values: unknown[]): unknown[] {
  const length = 2 ** Math.ceil(Math.log2(Math.max(1, values.length)));
  return Array.from({ length }, (_, index) => values[index] ?? values[0] ?? null);
}

/** A page without its first rows, where those were the last of the page before. */
function withoutOverlap(rows: unknown[][], previous: unknown[][], indexes: number[]): unknown[][] {
  if (previous.length === 0) return rows;
  const place = (row: unknown[]): string => indexes.map((index) => readable(row[index])).join("\0");
  const read = new Set(previous.map(place));
  const firstFresh = rows.findIndex((row) => !read.has(place(row)));
  return firstFresh < 0 ? [] : rows.slice(firstFresh);
}
