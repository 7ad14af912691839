import { sql } from "kysely";
import type { Row } from "../contract.ts";
import type { RowKey } from "../detection.ts";
import { idText, integerOf } from "../ids.ts";
import type { Table } from "../table.ts";
import type { Column, Purpose, Result } from "./drivers/driver.ts";
import { BadValue, type Fragment, type Host, orIfBadValue, type Runner, type Values } from "./host.ts";
import { nullsFor, type ParsedSql } from "./parse.ts";
import { asStored, bytesOf, indexOfColumn, moneyScalesIn, requireColumns, toRows } from "./values.ts";

const KEYS_PER_LOOKUP = 256;

/** A configured query, used as a table. */
export class Relation {
  /** Unlike the columns, it is kept after a failed read, since earlier rows may have yet to be converted. */
  moneyScaleOf = moneyScalesIn({ columns: [] });
  #columns: Column[] | undefined;

  constructor(
    readonly host: Host,
    private readonly query: ParsedSql,
    /** Rows have these columns under this spelling. The query must return the `required` ones. */
    readonly names: { declared: readonly string[]; required: readonly string[] },
    /** For an event's query: the zone of its times, which an earlier version's may differ in. */
    readonly timeZone?: string,
  ) {}

  /** The rows with these keys, one answer per key. Only an event's keys have a `meaningOf`: ids that give access are exact text. */
  async find(
    by: readonly string[],
    keys: RowKey[],
    values: Values,
    purpose: Purpose,
    meaningOf: Table["meaningOf"] = (_, text) => text,
  ): Promise<(Row | undefined)[]> {
    const meant = (key: (string | undefined)[]): string =>
      JSON.stringify(key.map((text, index) => text && meaningOf(by[index] ?? "", text)));
    const found = new Map<string, Row>();
    const usable = keys.filter((key) => key.length === by.length);
    const columns: Column[] = [];
    for (const name of usable.length > 0 ? by : []) columns.push(await this.column(name, purpose));
    for (let start = 0; start < usable.length; start += KEYS_PER_LOOKUP) {
      const batch = usable.slice(start, start + KEYS_PER_LOOKUP);
      for (const row of await this.#lookUp(columns, batch, values, this.#runner(purpose))) {
        const key = meant(by.map((name) => idText(row[name])));
        if (!found.has(key)) found.set(key, row);
      }
    }
    return keys.map((key) => found.get(meant(key.map((text, index) => unpadded(text, columns[index])))));
  }

  async count(name: string, values: Values): Promise<number> {
    const column = await this.column(name, "access");
    const query = sql`SELECT COUNT(DISTINCT ${ref(column)}) FROM (${this.host.bind(this.query, values)}) AS q`;
    const result = await this.#runner("locate")(query).catch(orIfBadValue(undefined));
    return Number(result?.rows[0]?.[0] ?? 0);
  }

  // The database's own comparison can use an index and finds at least the rows wanted. `find` then picks.
  async #lookUp(columns: Column[], keys: RowKey[], values: Values, run: Runner): Promise<Row[]> {
    const select = async (operand: (column: Column) => Fragment): Promise<Row[]> => {
      const tests = columns.map((column, index) => {
        const texts = [...new Set(keys.map((key) => key[index] ?? ""))];
        return sql`${operand(column)} IN (${sql.join(padded(texts.flatMap((text) => this.#spellings(text, column))))})`;
      });
      return toRows(await this.select(sql`WHERE ${allOf(tests)}`, values, run), this.names.declared);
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
    if (column.isFloat) return [asStored(Number(text) || 0, column)];
    if (this.host.dialect !== "sqlite") return [column.isBinary ? (bytesOf(text) ?? null) : text];
    const number = integerOf(text) ?? (String(Number(text)) === text ? Number(text) : null);
    return [text, number, bytesOf(text) ?? null];
  }

  async column(name: string, purpose: Purpose): Promise<Column> {
    const columns = this.#columns ?? (await this.describe(purpose));
    requireColumns({ columns }, [name]);
    return columns[indexOfColumn({ columns }, name)] as Column;
  }

  /** Runs the query for no rows. */
  async describe(purpose: Purpose): Promise<Column[]> {
    return (await this.select(sql`LIMIT 0`, nullsFor(this.query), this.#runner(purpose))).columns;
  }

  /** One statement of a sweep. */
  sweep(columns: Fragment, rest: Fragment): Promise<Result> {
    return this.#runner("sweep")(this.wrapped(rest, {}, columns));
  }

  wrapped(rest: Fragment, values: Values, columns: Fragment = sql`*`): Fragment {
    const { host, query } = this;
    const bound = (parts: ParsedSql["parts"]): Fragment => host.bind({ ...query, parts }, values);
    // PostgreSQL does not merge a subquery that has a WITH clause, so no index could serve an ORDER BY around it.
    const split = host.dialect === "postgres" ? query.split : undefined;
    const select = sql`SELECT ${columns} FROM (${bound(split?.rest ?? query.parts)}) AS q ${rest}`;
    return split ? sql`${bound(split.views)} ${select}` : select;
  }

  async select(rest: Fragment, values: Values, run: Runner): Promise<Result> {
    try {
      const result = await run(this.wrapped(rest, values));
      requireColumns(result, this.names.required);
      this.#columns = result.columns;
      this.moneyScaleOf = moneyScalesIn(result);
      return result;
    } catch (error) {
      // The host's schema may have changed.
      if (!(error instanceof BadValue)) this.#columns = undefined;
      throw error;
    }
  }

  #runner(purpose: Purpose): Runner {
    return this.host.runner(purpose, this.timeZone);
  }
}

export function ref({ name }: Column): Fragment {
  return sql`q.${sql.id(name)}`;
}

export function allOf(conditions: Fragment[]): Fragment {
  return sql.join(conditions, sql` AND `);
}

// An id from a `char(n)` column may come with its padding: from the host's own code, or from an older store.
function unpadded(text: string, column: Column | undefined): string {
  return column?.paddedTo && [...text].length === column.paddedTo ? text.replace(/ +$/, "") : text;
}

// A few list lengths make a few distinct statements, which the drivers keep prepared.
function padded(values: unknown[]): unknown[] {
  const length = 2 ** Math.ceil(Math.log2(Math.max(1, values.length)));
  return Array.from({ length }, (_, index) => values[index] ?? values[0] ?? null);
}
