// What an answer proves. Apps send refusals and notices with status 200, and show an item while they hide a field
// of it. So an answer must show the item before it is a yes, and must hold a value before that value may be sent.
//
// Example: asked for ticket 7, {"id":7,"state":"open"} shows it and proves the state "open", but no title.
// {"error":"no ticket 7"} and {"maintenance":true} show nothing.
import { unescapeHtml } from "../../runtime/html-text.ts";
import { childOf } from "../../runtime/outline.ts";
import { columnOf } from "../columns.ts";
import type { Row } from "../contract.ts";
import { idText } from "../ids.ts";
import type { RequestTemplate, RequestTool } from "./contract.ts";
import type { ApiOutcome } from "./outcome.ts";
import { isEmptyList, pick, variablesIn } from "./pick.ts";
import { BadArgument, choosePath, placeholdersIn, placeholdersOf } from "./template.ts";

/** Values that any answer may hold by chance. One counts only under a key like its field's name. */
const COMMON = /^(true|false|-?\d{0,4}(\.\d*)?)$/;
const FILLER_WORDS = ["id", "is", "has"];
const BOOLEANS: Record<string, string> = { true: "1", false: "0" };

/** A single value in some JSON, with its key and the key above that. */
interface Leaf {
  value: unknown;
  key: string;
  parent: string;
}

/** The columns that a tool takes from an event's row: its arguments, and the variables of its `found`. */
export function columnsAskedBy({ input, found }: RequestTool): string[] {
  return [...new Set([...Object.keys(input.shape), ...variablesIn(found ?? "")])];
}

/**
 * A tool's arguments from a row's columns of the same names. Undefined if one that it needs is NULL: such a row names
 * no item, so nobody may see it. Throws a BadArgument where the row does not fit the tool.
 */
export function argumentsFrom({ input }: RequestTool, row: Row): Row | undefined {
  const given = Object.keys(input.shape).map((name) => [name, columnOf(row, name)] as const);
  const parsed = input.safeParse(Object.fromEntries(given.filter(([, value]) => value != null)));
  if (parsed.success) return parsed.data;
  const [issue] = parsed.error.issues;
  const field = String(issue?.path[0]);
  if (columnOf(row, field) === null) return undefined;
  throw new BadArgument(field, `the event's row does not give this argument (${issue?.message})`);
}

/**
 * A tool's request as a question about an event. Behind a redirect another item may answer, so one is followed only
 * if `found` compares more than a part of the address: issue 7 of another repository has the number 7 too.
 */
export function questionOf({ request, input, found = "" }: RequestTool): RequestTemplate {
  const compared = variablesIn(found).filter((name) => name !== "subject");
  const hasOwnColumn = compared.some((name) => !Object.hasOwn(input.shape, name));
  const sent = placeholdersOf(request).filter((name) => Object.hasOwn(input.shape, name));
  const hasWholeAddress = compared.length > 0 && sent.every((name) => compared.includes(name));
  return { ...request, followsRedirects: hasOwnColumn || hasWholeAddress };
}

/**
 * Whether a 2xx answer shows the item of `row`, which has the request's arguments too. Throws if that cannot be told.
 * A row that `isGone` is known only as it was recorded, which may be from before `found` named a column.
 */
export async function showsItem(
  { request, input, found }: RequestTool,
  row: Row,
  { answer, value }: Extract<ApiOutcome, { type: "ok" }>,
  { isGone = false } = {},
): Promise<boolean> {
  if (isEmptyList(value)) return false;
  if (found) {
    const variables = Object.fromEntries(variablesIn(found).map((name) => [name, columnOf(row, name)]));
    if (await pick(found, answer, variables)) return true;
    const unknown = Object.keys(variables).find(
      (name) => variables[name] === undefined && !found.includes(`$exists($${name})`),
    );
    if (unknown && !isGone)
      throw new Error(`"found" uses $${unknown}, which is not a column of the event's row`);
    return false;
  }
  const sent = placeholdersIn([request.headers, choosePath(request, row), request.body, request.form]);
  const last = sent.findLast((name) => Object.hasOwn(input.shape, name) && idText(row[name]) !== undefined);
  if (last && leavesOf(withoutEnvelope(answer)).some((leaf) => idText(leaf.value) === idText(row[last])))
    return true;
  throw new Error(
    `${last ? `the answer does not hold the request's ${last}` : "the request names no item"}, so it proves nothing. ` +
      'Give the tool a "found" that is true of the item, or say in "api.error" how the app refuses',
  );
}

/** Returns a test of whether an answer holds a field's value as a value of its own, however it spells it. */
export function valuesIn(answer: unknown, fields: string[]): (field: string, value: unknown) => boolean {
  const leaves = leavesOf(answer);
  return (field, value) => {
    const text = value == null ? "" : (idText(value) ?? JSON.stringify(value));
    // An author who is shown does not give away that a hidden assignee is the same person.
    const others = fields.filter((other) => other !== field).map(nameIn);
    const isAnothers = ({ key, parent }: Leaf): boolean => {
      const names = [nameIn(key), nameIn(parent), nameIn(`${parent} ${key}`)];
      return !names.includes(nameIn(field)) && names.some((name) => others.includes(name));
    };
    const alike = leaves.filter((leaf) => meansSame(text, idText(leaf.value) ?? "") && !isAnothers(leaf));
    if (!COMMON.test(text)) return alike.length > 0;
    const words = wordsOf(field).filter((word, _, all) => all.length === 1 || !FILLER_WORDS.includes(word));
    return alike.some(({ key, parent }) => words.every((word) => wordsOf(`${parent} ${key}`).includes(word)));
  };
}

/** GraphQL's errors count lines and columns, and JSON-RPC echoes the call's own id. Either may equal an item's. */
function withoutEnvelope(answer: unknown): unknown {
  if (!(answer instanceof Object) || Array.isArray(answer)) return answer;
  return "jsonrpc" in answer
    ? childOf(answer, "result")
    : { ...answer, error: null, errors: null, extensions: null };
}

function meansSame(ours: string, theirs: string): boolean {
  if (ours === theirs || ours === unescapeHtml(theirs)) return true;
  if (BOOLEANS[ours] === theirs || BOOLEANS[theirs] === ours) return true;
  // The Z marks a declared datetime. Apps often leave out its fraction, and for UTC its zone.
  if (/^\d{4}-\d\d-\d\dT[\d:.]+Z$/.test(ours) && /^\d{4}-\d\d-\d\d/.test(theirs)) {
    const time = Date.parse(/[T ][\d:.]+$/.test(theirs) ? `${theirs}Z` : theirs);
    return Math.floor(time / 1000) === Math.floor(Date.parse(ours) / 1000);
  }
  return /^-?\d+\.\d+$/.test(theirs) && String(Number(theirs)) === ours;
}

function nameIn(key: string): string {
  return wordsOf(key).join(" ");
}

function wordsOf(name: string): string[] {
  return (name.match(/[A-Z]+(?![a-z])|[A-Z]?[a-z]+/g) ?? [name]).map((word) => word.toLowerCase());
}

function leavesOf(json: unknown): Leaf[] {
  const nodes = [{ value: json, key: "", parent: "" }];
  for (const { value, key, parent } of nodes) {
    if (!(value instanceof Object)) continue;
    for (const [name, child] of Object.entries(value))
      nodes.push(
        Array.isArray(value) ? { value: child, key, parent } : { value: child, key: name, parent: key },
      );
  }
  return nodes.filter(({ value }) => !(value instanceof Object));
}
