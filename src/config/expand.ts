import { resolve } from "node:path";
import { UsageError } from "../runtime/errors.ts";
import { type ConfigProblem, InvalidConfig } from "../runtime/explain.ts";
import { allowsType, childOf, type KeyPath, type Outline, outlineUnder } from "../runtime/outline.ts";
import { mapTexts } from "../source/walk.ts";
import { BACKSLASH_REMEDY } from "./jsonc.ts";
import { readText } from "./text.ts";

const VARIABLE = /\$(\$?)\{([A-Za-z_]\w*)(?::-([^{}]*)|(%\/))?\}/g;
const SQL_FILE = /\.sql$/i;

class UnsetVariable extends UsageError {}

/** Fills in `${NAME}` and reads .sql files. It works on parsed values, so what it reads is never parsed as JSON. */
export function expand(config: unknown, root: Outline, folder: string): unknown {
  const problems: ConfigProblem[] = [];
  const expanded = mapTexts(config, (written, path) => {
    try {
      const text = written.replace(VARIABLE, readVariable);
      if (text === written && !SQL_FILE.test(text.trim())) return text;
      const outline = outlineAt(root, config, path);
      if (outline.some((option) => option.contentMediaType === "application/sql"))
        return readSql(text, folder);
      return text === written || allowsType(outline, "string") ? text : toScalar(text.trim(), outline);
    } catch (error) {
      if (!(error instanceof UsageError)) throw error;
      const { message } = error;
      const isRepeat = error instanceof UnsetVariable && problems.some((other) => other.message === message);
      if (!isRepeat) problems.push({ path, message });
      return written;
    }
  });
  if (problems.length > 0) throw new InvalidConfig(problems);
  return expanded;
}

/** Writes text so that expanding it changes nothing. */
export function escapeVariables(text: string): string {
  return text.replace(VARIABLE, (match) => `$${match}`);
}

/** The absolute path that a config means. Throws a UsageError for what cannot be the path of a file. */
export function resolvePath(folder: string, path: string): string {
  // In "C:\temp\new.db" every backslash happens to start a valid escape.
  if (/\p{Cc}/u.test(path))
    throw new UsageError(`a backslash in this path was read as an escape. ${BACKSLASH_REMEDY}`);
  if (path.includes("://")) throw new UsageError("must be the path of a file, not a URL");
  return resolve(folder, path.replaceAll("\\", "/"));
}

function outlineAt(outline: Outline, value: unknown, [key, ...rest]: KeyPath): Outline {
  return key === undefined
    ? outline
    : outlineAt(outlineUnder(outline, value, key), childOf(value, key), rest);
}

function readVariable(
  match: string,
  escaped: string,
  name: string,
  fallback?: string,
  trim?: string,
): string {
  if (escaped) return match.slice(1);
  const value = Object.hasOwn(process.env, name) ? process.env[name] : undefined;
  if (fallback !== undefined) return value || fallback;
  if (value !== undefined) return trim ? value.replace(/\/+$/, "") : value;
  throw new UnsetVariable(
    `the environment variable ${name} is not set. Set it, or write \${${name}:-a default}`,
  );
}

function toScalar(text: string, outline: Outline): unknown {
  if (allowsType(outline, "boolean")) {
    if (text === "true" || text === "false") return text === "true";
    throw new UsageError("its environment variable must hold true or false");
  }
  if (allowsType(outline, "integer", "number")) {
    if (/^-?\d+(\.\d+)?$/.test(text)) return Number(text);
    throw new UsageError("its environment variable must hold a number");
  }
  return text;
}

function readSql(text: string, folder: string): string {
  const path = text.trim();
  if (!SQL_FILE.test(path) || /^(select|with)\s/i.test(path)) return text;
  const file = resolvePath(folder, path);
  // A checkout on Windows must give the same query, or it would count as an edit and start a new baseline.
  const sql = readText(file).replace(/\r\n?/g, "\n").trim();
  if (sql === "") throw new UsageError(`${file} is empty`);
  return sql;
}
