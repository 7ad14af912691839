import type { Row } from "./guarded.ts";

/** Where a declared name is among a query's column names. PostgreSQL folds names, so case counts only to break a tie. */
export function indexOfName(names: readonly string[], name: string): number {
  const exact = names.indexOf(name);
  return exact >= 0 ? exact : names.findIndex((own) => own.toLowerCase() === name.toLowerCase());
}

/** A row's value for a declared name. */
export function columnOf(row: Row, name: string): unknown {
  return Object.values(row)[indexOfName(Object.keys(row), name)];
}
