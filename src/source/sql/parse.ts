import type { Setting } from "./settings.ts";

export type Dialect = "sqlite" | "postgres" | "mysql";

export interface Parameter {
  name: string;
  /** It is followed by IS NULL or IS NOT NULL, from which PostgreSQL cannot tell its type. */
  isNullTest: boolean;
  /** Its value comes from the config, not from a caller. */
  setting?: Setting;
}

/** One statement, without comments or a final semicolon, so that it can stand inside another. */
export interface ParsedSql {
  parts: (string | Parameter)[];
  /** It has a LIMIT, OFFSET or FETCH of its own. */
  isLimited: boolean;
  /** The words that could name a view, unquoted and in lower case. */
  words: string[];
  /** Where it uses the source's views: their WITH clause, and the query without it. `parts` has both. */
  split?: { views: ParsedSql["parts"]; rest: ParsedSql["parts"] };
}

const STRING = /'(?:[^']|'')*'/y;
const DOUBLE_QUOTED = /"(?:[^"]|"")*"/y;
const BACKTICKED = /`[^`]*`/y;
const ESCAPED = /'(?:[^'\\]|\\.|'')*'|"(?:[^"\\]|\\.|"")*"/sy;
const LINE_COMMENT = /--[^\n]*/y;

const SYNTAX: Record<Dialect, { quoted: RegExp[]; lineComment: RegExp }> = {
  sqlite: { quoted: [STRING, DOUBLE_QUOTED, BACKTICKED, /\[[^\]]*\]/y], lineComment: LINE_COMMENT },
  postgres: {
    quoted: [/[eE]'(?:[^'\\]|\\.|'')*'/sy, STRING, DOUBLE_QUOTED, /\$([\p{L}_][\p{L}\d_]*|)\$.*?\$\1\$/suy],
    lineComment: LINE_COMMENT,
  },
  // MySQL runs what is inside /*! … */ and /*+ … */.
  mysql: { quoted: [ESCAPED, BACKTICKED, /\/\*[!+].*?\*\//sy], lineComment: /(?:#|--(?=\s|$))[^\n]*/y },
};

const SPACE = /\s+/y;
const WORD = /[\p{L}\d_][\p{L}\d_$]*|::+/uy;
const PARAMETER = /:[\p{L}_][\p{L}\d_]*/uy;
const NULL_TEST = /\s+IS\s+(?:NOT\s+)?NULL\b/iy;

/** Finds the `:parameters` of a query. Throws an Error that says what is wrong with it. */
export function parseSql(sql: string, dialect: Dialect): ParsedSql {
  const { quoted, lineComment } = SYNTAX[dialect];
  const limit = dialect === "postgres" ? /^(limit|offset|fetch)$/i : /^(limit|fetch)$/i;
  const parts: ParsedSql["parts"] = [];
  const words = new Set<string>();
  let [at, depth, text, isLimited, hasEnded, hasGap] = [0, 0, "", false, false, false];
  const take = (pattern: RegExp): string | undefined => {
    pattern.lastIndex = at;
    const token = pattern.exec(sql)?.[0];
    at += token?.length ?? 0;
    return token;
  };

  while (at < sql.length) {
    const start = at;
    const literal = quoted.reduce<string | undefined>((found, pattern) => found ?? take(pattern), undefined);
    if (literal === undefined) {
      if (sql.startsWith("/*", at)) at = endOfComment(sql, at, dialect === "postgres");
      else if (sql[at] === ";") [at, hasEnded] = [at + 1, true];
      if (at > start || take(SPACE) || take(lineComment)) {
        hasGap = true;
        continue;
      }
    }
    if (hasEnded) throw new Error("holds more than one statement; keep only the SELECT");
    if (hasGap && (text || parts.length > 0)) text += " ";
    hasGap = false;

    // In PostgreSQL's array[1:n], the colon follows a word directly.
    const isSlice = dialect === "postgres" && /\[\w+$/.test(sql.slice(Math.max(0, at - 64), at));
    const parameter = literal === undefined && !isSlice ? take(PARAMETER) : undefined;
    if (parameter) {
      NULL_TEST.lastIndex = at;
      parts.push(text, { name: parameter.slice(1), isNullTest: NULL_TEST.test(sql) });
      text = "";
      continue;
    }
    const token = literal ?? take(WORD) ?? sql.charAt(at++);
    if (/^['"`]$/.test(token)) throw new Error(`has a ${token} that is never closed`);
    if (token === (dialect === "postgres" ? "$" : "?"))
      throw new Error(`has a "${token}" placeholder; write parameters by name, as :name`);
    if (token === "(") depth++;
    if (token === ")" && --depth < 0) throw new Error("has a ) that was never opened");
    if (depth === 0 && limit.test(token)) isLimited = true;
    if (!/(\.|\bAS )$/i.test(text.slice(-4))) words.add(token.replace(/^["`[]|["`\]]$/g, "").toLowerCase());
    // On MySQL two minus signs become a comment once a space follows them.
    text += token === "-" && text.endsWith("-") ? " -" : token;
  }
  if (depth > 0) throw new Error("has a ( that is never closed");
  if (!text && parts.length === 0) throw new Error("is empty; write a SELECT");
  return { parts: [...parts, text], isLimited, words: [...words] };
}

/** The parameters that whoever runs the query has to give. */
export function parameterNames({ parts }: ParsedSql): string[] {
  return [...new Set(parts.flatMap((part) => (typeof part === "string" || part.setting ? [] : [part.name])))];
}

export function nullsFor(query: ParsedSql): Record<string, null> {
  return Object.fromEntries(parameterNames(query).map((name) => [name, null]));
}

/** Each of a query's `parts` as it is written. */
export function textsOf({ parts }: ParsedSql): string[] {
  return parts.map((part) => (typeof part === "string" ? part : `:${part.name}`));
}

export function settingsIn({ parts }: ParsedSql): Setting[] {
  return [...new Set(parts.flatMap((part) => (typeof part === "string" ? [] : (part.setting ?? []))))];
}

function endOfComment(sql: string, start: number, canNest: boolean): number {
  const marks = canNest ? /\/\*|\*\//g : /\*\//g;
  marks.lastIndex = start + 2;
  for (let depth = 1; depth > 0; ) {
    const mark = marks.exec(sql);
    if (!mark) throw new Error("has a /* comment that is never closed");
    depth += mark[0] === "/*" ? 1 : -1;
  }
  return marks.lastIndex;
}
