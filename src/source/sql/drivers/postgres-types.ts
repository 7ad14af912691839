// PostgreSQL sends every value as text, with the id of its type. This turns that text into values.
import type { FieldDef, PoolClient } from "pg";
import { toIsoTime } from "../../declared/time.ts";
import { parseColumn, parseExactJson, readable } from "../values.ts";
import type { Column, Result } from "./driver.ts";
import { MONEY, moneyScale } from "./postgres-money.ts";

type Parser = (text: string) => unknown;
type ArrayParser = { create(text: string, element: Parser): { parse(): unknown[] } };

// Type ids, from pg_type.
const [BOOL, BYTEA, INT8, INT2, INT4, TEXT, JSON_TEXT, FLOAT4, FLOAT8] = [
  16, 17, 20, 21, 23, 25, 114, 700, 701,
];
const [CHAR, VARCHAR, DATE, TIMESTAMP, TIMESTAMPTZ, NUMERIC, JSONB] = [
  1042, 1043, 1082, 1114, 1184, 1700, 3802,
];
/** The modifier of `char(n)` is n plus this. */
const LENGTH_HEADER = 4;

const TYPES: Record<number, { parse: Parser } & Omit<Column, "name">> = {
  [BOOL]: { parse: (text) => text === "t" },
  [BYTEA]: { parse: (text) => Buffer.from(text.slice(2), "hex"), isBinary: true },
  [INT8]: { parse: BigInt, type: "integer", kind: "number" },
  [INT2]: { parse: Number, type: "integer", kind: "number" },
  [INT4]: { parse: Number, type: "integer", kind: "number" },
  [FLOAT4]: { parse: Number, kind: "number" },
  [FLOAT8]: { parse: Number, kind: "number" },
  [NUMERIC]: { parse: String, kind: "number" },
  [TEXT]: { parse: String, isText: true },
  [VARCHAR]: { parse: String, isText: true },
  // The padding is no part of the value: PostgreSQL drops it too, when it compares or casts.
  [CHAR]: { parse: (text) => text.replace(/(?<! ) +$/, ""), isText: true },
  [JSON_TEXT]: { parse: parseExactJson, kind: "json" },
  [JSONB]: { parse: parseExactJson, kind: "json" },
  [DATE]: { parse: String, kind: "wallClock" },
  [TIMESTAMP]: { parse: String, type: "timestamp", kind: "wallClock" },
  [TIMESTAMPTZ]: { parse: parseMoment, type: "timestamptz", kind: "moment" },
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
