// An item is whatever a reading tool reads, such as an issue. The arguments that the tool cannot do without name it,
// so an event and a write are about one item when both have the same values under those names.
//
// Example: get_issue needs `repository` and `number`. A comment's event has both, and so has a call of close_issue.
import { digest } from "../runtime/tokens.ts";
import type { Catalog } from "../source/catalog.ts";
import type { Row } from "../source/contract.ts";
import { idText } from "../source/ids.ts";

export interface Item {
  /** The same wherever the item is named. */
  key: string;
  values: Record<string, string>;
}

/** `issue_id` and `issueId` are one name. */
export function plainName(name: string): string {
  return name.replace(/[_-]/g, "").toLowerCase();
}

/** Every reader of an event asks about the same values. */
const known = new WeakMap<Row, Item[]>();

/** The items that an event's values or a call's arguments name, the most specific first. */
export function itemsIn(catalog: Catalog, row: Row): Item[] {
  const items = known.get(row) ?? findItems(catalog, row);
  known.set(row, items);
  return items;
}

function findItems({ itemShapes }: Catalog, row: Row): Item[] {
  const ids = new Map(Object.entries(row).map(([name, value]) => [plainName(name), idText(value)]));
  return itemShapes.flatMap((columns) => {
    const values = columns.map((column) => [column, ids.get(plainName(column))] as const);
    if (values.some(([, value]) => value === undefined)) return [];
    // Apps take names such as a repository's in any letter case.
    const key = digest(JSON.stringify(values).toLowerCase());
    return { key, values: Object.fromEntries(values) as Item["values"] };
  });
}
