import { type Item, itemsIn, plainName } from "../feed/items.ts";
import { inWords } from "../runtime/words.ts";
import type { AnyTool, Catalog } from "../source/catalog.ts";
import type { Row } from "../source/contract.ts";
import { idText } from "../source/ids.ts";
import { fillLink, linkColumns } from "../source/link.ts";

const MAX_WORDS_LENGTH = 200;

/** What a write is aimed at. */
export interface Aim {
  item: Item | undefined;
  /** For its person, as in "Repository acme/web, number 12". */
  words: string | null;
  link: string | null;
}

/** `tool` is undefined for one of the upstream server's. */
export function aimOf(catalog: Catalog, tool: AnyTool | undefined, input: Row): Aim {
  const [item] = itemsIn(catalog, input);
  const ids = Object.entries(item?.values ?? input).filter(
    ([name, value]) => item || Number.isInteger(value) || (/id$/i.test(name) && idText(value)),
  );
  const words = ids.map(([name, value], i) => {
    const noun = inWords(name.replace(/(?<=.)(Id|_id)$/, ""));
    return `${i === 0 ? noun : noun.toLowerCase()} ${value}`;
  });
  return {
    item,
    words: words.join(", ").slice(0, MAX_WORDS_LENGTH) || null,
    link: (tool?.link ? ownLink(tool, input) : eventLink(catalog, item?.values ?? input)) ?? null,
  };
}

function ownLink(tool: AnyTool, input: Row): string | undefined {
  const spellings = Object.entries(("request" in tool && tool.request.spellings) || {});
  const paths = spellings.flatMap(([name, { segments }]) => (segments && segments !== "escaped" ? name : []));
  return fillLink(tool.link ?? "", input, paths);
}

/** The first link of an event type that these values fill. */
function eventLink({ events }: Catalog, values: Row): string | undefined {
  const byName = new Map(Object.entries(values).map(([name, value]) => [plainName(name), value]));
  const links = Array.from(events.values(), ({ link = "" }) => {
    const row = linkColumns(link).map((column) => [column, byName.get(plainName(column))]);
    return row.length > 0 ? fillLink(link, Object.fromEntries(row)) : undefined;
  });
  return links.find(Boolean);
}
