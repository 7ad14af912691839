// PostgreSQL sends every value as text, with the id of its type. This turns that text into values.
import type { FieldDef, PoolClient } from "pg";
import { toIsoTime } from "../../declared/time.ts";
import { parseColumn, parseExactJson, readable } from "../values.ts";
import type { Column, Result } from "./driver.ts";
import { MONEY, moneyScale } from "./postgres-money.ts";

type Parser = (text: string) => unknown;
type ArrayParser = { create(text: string, element: Parser): { parse(): unknown[] } };

const CHAR = 1042;
/** The modifier of `char(n)` is n plus this. */
const LENGTH_HEADER = 4;

/** By their ids in pg_type. */
const TYPES: Record<number, { parse: Parser } & Omit<Column, "name">> = {
  16: { parse: (text) => text === "t" }, // bool
  17: { parse: (text) => Buffer.from(text.slice(2), "hex"), isBinary: true }, // bytea
  20: { parse: BigInt, type: "integer", kind: "number" }, // int8
  21: { parse: Number, type: "integer", kind: "number" }, // int2
  23: { parse: Number, type: "integer", kind: "number" }, // int4
  700: { parse: Number, kind: "number" }, // float4
  701: { parse: Number, kind: "number" }, // float8
  1700: { parse: String, kind: "number" }, // numeric
  25: { parse: String, isText: true }, // text
  1043: { parse: String, isText: true }, // varchar
  // The padding is no part of the value: PostgreSQL drops it too, when it compares or casts.
  [CHAR]: { parse: (text) => text.replace(/(?<! ) +$/, ""), isText: true },
  114: { parse: parseExactJson, kind: "json" }, // json
  3802: { parse: parseExactJson, kind: "json" }, // jsonb
  1082: { parse: String, kind: "wallClock" }, // date
  1114: { parse: String, type: "timestamp", kind: "wallClock" }, // timestamp
  1184: { parse: parseMoment, type: "timestamptz", kind: "moment" }, // timestamptz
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
    const parse = await parserOf(client, dataTypeID);
    if (parse !== String) parseColumn(rows, index, parse);
  }
  const columns = fields.map(toColumn);
  const amounts = columns.filter(({ type }) => type === MONEY);
  const scale = amounts.length > 0 ? await moneyScale(client) : undefined;
  for (const column of amounts) column.moneyScale = scale;
  return { columns, rows };
}

async function parserOf(client: PoolClient, type: number): Promise<Parser> {
  const parsers = learned.get(client) ?? new Map<number, Parser>();
  learned.set(client, parsers);
  const parser = TYPES[type]?.parse ?? parsers.get(type) ?? (await describe(client, type));
  parsers.set(type, parser);
  return parser;
}

async function describe(client: PoolClient, type: number): Promise<Parser> {
  const { rows } = await client.query({ text: DESCRIBE_TYPE, values: [type], rowMode: "array" });
  const [name, elementType] = rows[0] ?? [];
  if (!elementType) return name === "hstore" ? parseHstore : String;
  const element = await parserOf(client, Number(elementType));
  const { default: pg } = await import("pg");
  const arrays = pg.types.arrayParser as unknown as ArrayParser;
  return (text) => arrays.create(text, (item) => readable(element(item))).parse();
}

// Always six digits of fraction, so that times sort as text.
function parseMoment(text: string): string {
  return toIsoTime(text)?.replace(/\d+Z$/, (end) => `${end.slice(0, -1).padEnd(6, "0")}Z`) ?? text;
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
  const { type = dataTypeID, kind, isBinary = false, isText = false } = TYPES[dataTypeID] ?? {};
  const paddedTo = dataTypeID === CHAR && dataTypeModifier > 0 ? dataTypeModifier - LENGTH_HEADER : undefined;
  return { name, type, kind, isBinary, isText, paddedTo };
}
