import { findNodeAtLocation, getNodeValue, parseTree, printParseErrorCode, visit } from "jsonc-parser";
import { UsageError } from "../runtime/errors.ts";
import type { Locate } from "../runtime/explain.ts";

const OPTIONS = { allowTrailingComma: true };
const MAX_DEPTH = 64;

export const BACKSLASH_REMEDY = 'Write a Windows path as "C:/data/app.db", or double each backslash';

const SYNTAX_REMEDIES: Record<string, string> = {
  InvalidEscapeCharacter: `a backslash starts an escape here. ${BACKSLASH_REMEDY}`,
  InvalidUnicode: `a backslash starts an escape here. ${BACKSLASH_REMEDY}`,
  InvalidCharacter: "this text holds a tab or another control character. Use a space",
  UnexpectedEndOfString:
    "this text has no closing quote on its line. SQL of several lines goes in a .sql file",
  UnexpectedEndOfComment: "this comment never ends. Close it with */",
  CommaExpected: "a comma is missing before this",
  ColonExpected: "a colon is missing before this",
  ValueExpected: "a value is missing here",
  PropertyNameExpected: "a key in double quotes is missing here",
  CloseBraceExpected: "a closing } is missing",
  CloseBracketExpected: "a closing ] is missing",
  EndOfFileExpected: "there is more after the config's last }. Look for a } too many",
};

/** Parses JSON with comments and trailing commas. */
export function parseJsonc(text: string, file: string): { value: unknown; locate: Locate } {
  if (text.trim() === "")
    throw new UsageError(`${file} is empty. "wakeline init" writes a config to start from`);
  checkSyntax(text, file);
  const tree = parseTree(text, [], OPTIONS);
  const locate: Locate = (path) => {
    const node = tree && findNodeAtLocation(tree, [...path]);
    // A key that is missing is reported where its parent is.
    if (!node && path.length > 0) return locate(path.slice(0, -1));
    const { offset = 0 } = (node?.parent?.type === "property" ? node.parent : node) ?? {};
    return `${file}:${text.slice(0, offset).split(/\r\n?|\n/).length}`;
  };
  return { value: tree && getNodeValue(tree), locate };
}

/** Stops at the first mistake, since most of those after it only follow from it. */
function checkSyntax(text: string, file: string): void {
  const open: Map<string, number>[] = [];
  const fail = (line: number, column: number, message: string): never => {
    throw new UsageError(`${file}:${line + 1}:${column + 1}: ${message}`);
  };
  const enter = (_offset: number, _length: number, line: number, column: number): void => {
    if (open.push(new Map()) > MAX_DEPTH)
      fail(line, column, `this is nested more than ${MAX_DEPTH} levels deep`);
  };
  const leave = (): void => void open.pop();
  visit(
    text,
    {
      onObjectBegin: enter,
      onArrayBegin: enter,
      onObjectEnd: leave,
      onArrayEnd: leave,
      onObjectProperty(key, _offset, _length, line, column) {
        const earlier = open.at(-1)?.get(key);
        if (earlier !== undefined)
          fail(line, column, `"${key}" is already set on line ${earlier + 1}. Keep one`);
        open.at(-1)?.set(key, line);
      },
      onError(code, offset, length, line, column) {
        const token = text.slice(offset, offset + length);
        fail(line, column, SYNTAX_REMEDIES[printParseErrorCode(code)] ?? strayRemedy(token));
      },
    },
    OPTIONS,
  );
}

function strayRemedy(token: string): string {
  if (/^[“”„‘’«»]/.test(token))
    return 'these are curly "smart" quotes. Retype them as straight double quotes';
  if (token.startsWith("'")) return "JSON has no single quotes. Use double quotes";
  if (token.startsWith("```")) return "this is a Markdown fence. Remove the lines that start with ```";
  if (token.startsWith("#")) return "a comment starts with //, not with #";
  if (token.startsWith("$")) return 'a variable goes inside quotes, also for a number: "${PORT}"';
  const invisible = /[\p{Z}\p{C}]/u.exec(token)?.[0].codePointAt(0);
  if (invisible !== undefined) {
    const code = invisible.toString(16).toUpperCase().padStart(4, "0");
    return `there is an invisible character here (U+${code}), such as a no-break space. Retype it as a plain space`;
  }
  return "this is not JSON. Keys and text go in double quotes; numbers, true, false and null go without";
}
