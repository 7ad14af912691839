import { sql } from "kysely";
import type { Row } from "../contract.ts";
import type { RowKey } from "../detection.ts";
import { idText, integerOf } from "../ids.ts";
import type { Column, Purpose, Result } from "./drivers/driver.ts";
import { BadValue, type Fragment, type Host, orIfBadValue, type Runner, type Values } from "./host.ts";
import { type ParsedSql, parameterNames } from "./parse.ts";
import { asStored, bytesOf, indexOfColumn, moneyScalesIn, requireColumns, toRows } from "./values.ts";

const KEYS_PER_LOOKUP = 256;

/** For an event's keys, which are compared by meaning. Ids that give access never are. */
interface Lookup {
  run?: Runner;
  meaningOf?(column: string, text: string): unknown;
}

/** A configured query, used as a table. */
export class Relation {
  /** Unlike the columns, it is kept after a failed read, since earlier rows may have yet to be converted. */
  moneyScaleOf = moneyScalesIn({ columns: [] });
  #columns: Column[] | undefined;

  constructor(
    private readonly host: Host,
    private readonly query: ParsedSql,
    /** Rows have these columns under this spelling. The query must return the `required` ones. */
    readonly names: { declared: readonly string[]; required: readonly string[] },
  ) {}

  /** The rows with these keys, compared as exact text unless `meaningOf` is given, one answer per key. */
  async find(by: readonly string[], keys: RowKey[], values: Values, purpose: Purpose, lookup: Lookup = {}) {
    const { run = this.host.runner(purpose), meaningOf = (_, text) => text } = lookup;
    const meant = (key: (string | undefined)[]): string =>
      JSON.stringify(key.map((text, index) => text && meaningOf(by[index] ?? "", text)));
    const found = new Map<string, Row>();
    const usable = keys.filter((key) => key.length === by.length);
    const columns: Column[] = [];
    for (const name of usable.length > 0 ? by : []) columns.push(await this.column(name, purpose));
    for (let start = 0; start < usable.length; start += KEYS_PER_LOOKUP) {
      const batch = usable.slice(start, start + KEYS_PER_LOOKUP);
      for (const row of await this.#lookUp(columns, batch, values, run)) {
        const key = meant(by.map((name) => idText(row[name])));
        if (!found.has(key)) found.set(key, row);
      }
    }
    return keys.map((key) => found.get(meant(key.map((text, index) => unpadded(text, columns[index])))));
  }

  async count(name: string, values: Values): Promise<number> {
    const column = await this.column(name, "access");
    const query = sql`SELECT COUNT(DISTINCT ${ref(column)}) FROM (${this.host.bind(this.query, values)}) AS q`;
    const result = await this.host.run(this.host.compile(query), "locate").catch(orIfBadValue(undefined));
    return Number(result?.rows[0]?.[0] ?? 0);
  }

  // The database's own comparison can use an index and finds at least the rows wanted. `find` then picks.
  async #lookUp(columns: Column[], keys: RowKey[], values: Values, run: Runner): Promise<Row[]> {
    const select = async (operand: (column: Column) => Fragment): Promise<Row[]> => {
      const tests = columns.map((column, index) => {
        const texts = [...new Set(keys.map((key) => key[index] ?? ""))];
        return sql`${operand(column)} IN (${sql.join(padded(texts.flatMap((text) => this.#spellings(text, column))))})`;
      });
      const rest = sql`WHERE ${sql.join(tests, sql` AND `)}`;
      const result = await this.select(rest, values, run);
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
    if (column.isFloat) return [asStored(Number(text) || 0, column)];
    if (this.host.dialect !== "sqlite") return [column.isBinary ? (bytesOf(text) ?? null) : text];
    const number = integerOf(text) ?? (String(Number(text)) === text ? Number(text) : null);
    return [text, number, bytesOf(text) ?? null];
  }

  async column(name: string, purpose: Purpose): Promise<Column> {
    const nulls = Object.fromEntries(parameterNames(this.query).map((parameter) => [parameter, null]));
    const columns =
      this.#columns ?? (await this.select(sql`LIMIT 0`, nulls, this.host.runner(purpose))).columns;
    requireColumns({ columns }, [name]);
    return columns[indexOfColumn({ columns }, name)] as Column;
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
      const result = await run(this.host.compile(this.wrapped(rest, values)));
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
}

export function ref({ name }: Column): Fragment {
  return sql`q.${sql.id(name)}`;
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
