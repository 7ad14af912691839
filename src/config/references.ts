import { InvalidConfig, type Locate } from "../runtime/explain.ts";
import { createCatalog } from "../source/catalog.ts";
import type { ApiSourceConfig } from "../source/lists/config.ts";
import { createApiSource } from "../source/lists/source.ts";
import type { SqlSourceConfig } from "../source/sql/config.ts";
import { createSqlSource } from "../source/sql/source.ts";

/** Finds what no schema can, such as a filter that is not in the payload, while the lines are still known. */
export function checkReferences(source: SqlSourceConfig | ApiSourceConfig, locate: Locate): void {
  try {
    // A source opens nothing until it is asked something, so this one needs no closing.
    createCatalog(source.type === "api" ? createApiSource(source) : createSqlSource(source));
  } catch (error) {
    throw error instanceof InvalidConfig ? new InvalidConfig(error.problems, locate) : error;
  }
}
