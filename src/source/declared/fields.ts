import { z } from "zod";
import { unescapeHtml } from "../../runtime/html-text.ts";
import { childOf } from "../../runtime/outline.ts";
import type { Row } from "../contract.ts";
import { integerOf } from "../ids.ts";
import { mapValues } from "../walk.ts";
import type { FieldConfig, FieldType } from "./config.ts";
import { isNoTime, NUMBER, toIsoTime } from "./time.ts";

type Fields = Record<string, FieldConfig>;
/** A list's `type` is that of its items. */
type Detail = Omit<Exclude<FieldConfig, string>, "type"> & { type: FieldType; isList: boolean };

/** For a column of money, written as some country does: how many of its digits are the fraction. */
type MoneyScaleOf = (column: string) => number | undefined;
/** What a stored value does not say about itself. */
type Notation = { timeZone: string | undefined; moneyScale: number | undefined };

const SCHEMAS: Record<FieldType, z.ZodType> = {
  string: z.string(),
  integer: z.int(),
  number: z.number(),
  boolean: z.boolean(),
  datetime: z.iso.datetime({ offset: true }),
};

/** A number holds any decimal of this many digits. */
const EXACT_DIGITS = 15;

const BOOLEANS = new Map([
  ...["1", "true", "t"].map((text) => [text, true] as const),
  ...["0", "false", "f"].map((text) => [text, false] as const),
]);

// A value that cannot be converted stays as it is, and the payload's schema then names the problem.
const CONVERTERS: Record<FieldType, (value: unknown, notation: Notation) => unknown> = {
  string: (value) => (typeof value === "object" ? JSON.stringify(value) : String(value)),
  integer(value, notation) {
    const number = toNumber(value, notation);
    return Number.isSafeInteger(number) ? number : value;
  },
  number: toNumber,
  boolean: (value) => BOOLEANS.get(String(value).toLowerCase()) ?? value,
  datetime(value, { timeZone }) {
    const time = toIsoTime(value, timeZone) ?? value;
    // Checked after the conversion, since a time zone can move 9999-12-31 into the year 10000.
    return isNoTime(time) ? null : time;
  },
};

// Ids compare as exact text, so an agent may pass back the 4 of a result where "4" is declared, or the reverse.
const RESPELLINGS: Partial<Record<FieldType, (value: unknown) => unknown>> = {
  string: (value) => (Number.isSafeInteger(value) ? String(value) : value),
  integer: (value) => (typeof value === "string" && integerOf(value) !== undefined ? Number(value) : value),
};

export function detailOf(field: FieldConfig): Detail {
  const detail = typeof field === "string" ? { type: field } : field;
  return { ...detail, type: detail.type.replace("[]", "") as FieldType, isList: detail.type.endsWith("[]") };
}

export function fitsType(value: unknown, type: FieldType): boolean {
  return SCHEMAS[type].safeParse(value).success;
}

/** Every field is optional, since a NULL column is left out. */
export function payloadSchema(fields: Fields): z.ZodObject {
  return z.object(mapValues(fields, (field) => schemaOf({ ...detailOf(field), optional: true })));
}

export function inputSchema(fields: Fields): z.ZodObject {
  return z.strictObject(mapValues(fields, (field) => schemaOf(detailOf(field), RESPELLINGS)));
}

/** Turns a row's columns into the types that their fields declare. */
export function converter(
  fields: Fields,
  timeZone: string | undefined,
  moneyScaleOf?: MoneyScaleOf,
): (row: Row) => Row {
  const types = typesOf(fields);
  const escaped = Object.keys(fields).filter((name) => childOf(fields[name], "escaped"));
  return (row) => {
    const converted = { ...row };
    for (const [name, type] of types) {
      if (row[name] != null)
        converted[name] = CONVERTERS[type](row[name], { timeZone, moneyScale: moneyScaleOf?.(name) });
    }
    for (const name of escaped) converted[name] = unescapeHtml(converted[name]);
    return converted;
  };
}

/**
 * Gives a tool's columns the types that its events declare for them, so that one id is never both 4 and "4".
 * A value stays as it is where events disagree, or where the type would lose some of it.
 */
export function resultConverter(
  payloads: Fields[],
  idColumns: string[],
  timeZone: string | undefined,
): (row: Row, moneyScaleOf?: MoneyScaleOf) => Row {
  const declared = payloads.flatMap(typesOf);
  const agreed = new Map(
    declared.filter(([name, type]) => declared.every(([other, its]) => other !== name || its === type)),
  );
  return (row, moneyScaleOf) => {
    for (const [name, type] of agreed) {
      const value = row[name];
      if (value === undefined || typeof value === "object") continue;
      const converted = CONVERTERS[type](value, { timeZone, moneyScale: moneyScaleOf?.(name) }) ?? value;
      const isRounded = typeof converted === "number" && significantDigits(value) > EXACT_DIGITS;
      // Who may see a row hangs on the exact text of its scope columns.
      const mustKeepText = isRounded || idColumns.includes(name);
      if (!mustKeepText || String(converted) === String(value)) row[name] = converted;
    }
    return row;
  };
}

function typesOf(fields: Fields): [name: string, type: FieldType][] {
  return Object.entries(fields).map(([name, field]) => [name, detailOf(field).type]);
}

function significantDigits(value: unknown): number {
  return String(value)
    .replace(/\D/g, "")
    .replace(/^0+|0+$/g, "").length;
}

function schemaOf(detail: Detail, respellings: typeof RESPELLINGS = {}): z.ZodType {
  const { type, enum: values, isList, fields, optional, description } = detail;
  let schema = SCHEMAS[type];
  if (values) schema = type === "string" ? z.enum(values.map(String)) : z.literal(values);
  if (respellings[type]) schema = z.preprocess(respellings[type], schema);
  if (isList) schema = z.array(fields ? inputSchema(fields) : schema);
  if (optional) schema = schema.optional();
  return description ? schema.describe(description) : schema;
}

function toNumber(value: unknown, { moneyScale }: Notation): unknown {
  if (typeof value === "boolean" || NUMBER.test(String(value))) return Number(value);
  if (moneyScale === undefined) return value;
  // Some countries put a debt in parentheses.
  const sign = /[-(]/.test(String(value)) ? "-" : "";
  return Number(`${sign}${String(value).replace(/\D/g, "")}e-${moneyScale}`);
}
