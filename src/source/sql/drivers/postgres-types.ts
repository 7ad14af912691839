// PostgreSQL sends every value as text, with the id of its type. This turns that text into values.
import type { FieldDef, PoolClient } from "pg";
import { toIsoTime } from "../../declared/time.ts";
import { readable } from "../values.ts";
import type { Column, Result } from "./driver.ts";
import { parseExactJson } from "./json.ts";
import { MONEY, moneyScale } from "./postgres-money.ts";

type Parser = (text: string) => unknown;
type ArrayParser = { create(text: string, element: Parser): { parse(): unknown[] } };

// Type ids, from pg_type.
const [BOOL, BYTEA, INT8, INT2, INT4, TEXT, JSON_TEXT] = [16, 17, 20, 21, 23, 25, 114] as const;
const [FLOAT4, FLOAT8, CHAR, VARCHAR, TIMESTAMPTZ, JSONB] = [700, 701, 1042, 1043, 1184, 3802] as const;
const TIMESTAMP = 1114;
const TYPE_NAMES: Record<number, Column["type"]> = {
  [INT2]: "integer",
  [INT4]: "integer",
  [INT8]: "integer",
  [TIMESTAMP]: "timestamp",
  [TIMESTAMPTZ]: "timestamptz",
};
const TEXT_TYPES: number[] = [TEXT, CHAR, VARCHAR];
/** The modifier of `char(n)` is n plus this. */
const LENGTH_HEADER = 4;

const PARSERS: Record<number, Parser> = {
  [BOOL]: (text) => text === "t",
  [BYTEA]: (text) => Buffer.from(text.slice(2), "hex"),
  [INT8]: BigInt,
  [INT2]: Number,
  [INT4]: Number,
  [TEXT]: String,
  [VARCHAR]: String,
  // The padding is no part of the value: PostgreSQL drops it too, when it compares or casts.
  [CHAR]: (text) => text.replace(/(?<! ) +$/, ""),
  [JSON_TEXT]: parseExactJson,
  [JSONB]: parseExactJson,
  [FLOAT4]: Number,
  [FLOAT8]: Number,
  // Always six digits of fraction, so that times sort as text.
  [TIMESTAMPTZ]: (text) =>
    toIsoTime(text)?.replace(/\d+Z$/, (end) => `${end.slice(0, -1).padEnd(6, "0")}Z`) ?? text,
};

// The id of an extension's type, or of an array of enums, differs from one database to the next.
const DESCRIBE_TYPE = `
  SELECT t.typname, coalesce(nullif(e.typbasetype, 0), e.oid) FROM pg_catalog.pg_type t
  LEFT JOIN pg_catalog.pg_type e ON e.oid = t.typelem AND e.typarray = t.oid AND e.typdelim = ','
  WHERE t.oid = $1`;
const HSTORE_PAIR = /"((?:[^"\\]|\\.)*)"=>(?:NULL|"((?:[^"\\]|\\.)*)")/gs;

/** Kept per connection, since a restored database gives its types other ids. */
const learned = new WeakMap<PoolClient, Map<number, Parser>>();

/** The result of a query whose values are still text. A type without a parser stays that text, which is exact. */
export async function parseResult(
  client: PoolClient,
  fields: FieldDef[],
  rows: unknown[][],
): Promise<Omit<Result, "ms">> {
  for (const [index, { dataTypeID }] of rows.length > 0 ? fields.entries() : []) {
    const parse = PARSERS[dataTypeID] ?? (await learnParser(client, dataTypeID));
    if (parse === String) continue;
    for (const row of rows) if (row[index] !== null) row[index] = parse(row[index] as string);
  }
  const columns = fields.map(toColumn);
  const amounts = columns.filter(({ type }) => type === MONEY);
  const scale = amounts.length > 0 ? await moneyScale(client) : undefined;
  for (const column of amounts) column.moneyScale = scale;
  return { columns, rows };
}

async function learnParser(client: PoolClient, type: number): Promise<Parser> {
  const parsers = learned.get(client) ?? new Map<number, Parser>();
  learned.set(client, parsers);
  const parser = parsers.get(type) ?? (await describe(client, type));
  parsers.set(type, parser);
  return parser;
}

async function describe(client: PoolClient, type: number): Promise<Parser> {
  const { rows } = await client.query({ text: DESCRIBE_TYPE, values: [type], rowMode: "array" });
  const [name, elementType] = rows[0] ?? [];
  if (!elementType) return name === "hstore" ? parseHstore : String;
  const element = PARSERS[elementType] ?? (await learnParser(client, Number(elementType)));
  const { default: pg } = await import("pg");
  const arrays = pg.types.arrayParser as unknown as ArrayParser;
  return (text) => arrays.create(text, (item) => readable(element(item))).parse();
}

function parseHstore(text: string): Record<string, string | null> {
  const unescaped = (part: string): string => part.replace(/\\(.)/gs, "$1");
  return Object.fromEntries(
    Array.from(text.matchAll(HSTORE_PAIR), ([, key = "", value]) => [
      unescaped(key),
      value === undefined ? null : unescaped(value),
    ]),
  );
}

function toColumn({ name, dataTypeID, dataTypeModifier }: FieldDef): Column {
  return {
    name,
    type: TYPE_NAMES[dataTypeID] ?? dataTypeID,
    isBinary: dataTypeID === BYTEA,
    isText: TEXT_TYPES.includes(dataTypeID),
    paddedTo: dataTypeID === CHAR && dataTypeModifier > 0 ? dataTypeModifier - LENGTH_HEADER : undefined,
  };
}
