import { UsageError } from "../runtime/errors.ts";
import type { Locate } from "../runtime/explain.ts";
import { childOf, type KeyPath } from "../runtime/outline.ts";
import { createCatalog } from "../source/catalog.ts";
import type { SqlSourceConfig } from "../source/sql/config.ts";
import { createSqlSource } from "../source/sql/source.ts";

/** Finds what no schema can, such as a filter that is not in the payload, while the lines are still known. */
export function checkReferences(source: SqlSourceConfig, locate: Locate): void {
  try {
    // A source opens nothing until it is asked something, so this one needs no closing.
    createCatalog(createSqlSource(source));
  } catch (error) {
    if (!(error instanceof UsageError)) throw error;
    const lines = error.message.split("\n").map((line) => `${locate(leadingKey(line, { source }))}: ${line}`);
    throw new UsageError(lines.join("\n"));
  }
}

/** The key that a message starts with. An event's name has dots of its own, so the config says where it ends. */
function leadingKey(message: string, parent: unknown): KeyPath {
  const [key] = Object.keys(parent instanceof Object ? parent : {})
    .filter((name) => message.startsWith(`${name}.`) || message.startsWith(`${name}:`))
    .sort((a, b) => b.length - a.length);
  return key === undefined ? [] : [key, ...leadingKey(message.slice(key.length + 1), childOf(parent, key))];
}
