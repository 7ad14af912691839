import { mapValues } from "../walk.ts";
import type { ParameterConfig } from "./config.ts";
import { type Dialect, type ParsedSql, parseSql } from "./parse.ts";
import { Setting } from "./settings.ts";

/** What every query of a source may name. */
export interface SharedConfig {
  views?: Record<string, string>;
  parameters?: Record<string, ParameterConfig>;
}

const OWN_WITH = /^WITH\b(?: RECURSIVE\b)?/i;

/** Returns a parser that puts the source's views in front of a query, and its settings in place. */
export function parserWith(dialect: Dialect, config: SharedConfig): (text: string) => ParsedSql {
  const views = Object.entries(mapValues(config.views ?? {}, (text) => parseSql(text, dialect))).reverse();
  const settings = Object.entries(config.parameters ?? {}).map(([name, one]) => new Setting(name, one));
  // A view that is named twice would otherwise be computed whole, for the sake of the few ids at hand.
  const as = dialect === "mysql" ? "AS" : "AS NOT MATERIALIZED";

  function withSettings({ parts }: ParsedSql): ParsedSql["parts"] {
    return parts.map((part) =>
      typeof part === "string" ? part : { ...part, setting: settings.find(({ name }) => name === part.name) },
    );
  }

  return (text) => {
    const query = parseSql(text, dialect);
    const named = new Set(query.words);
    const used: ParsedSql["parts"] = [];
    for (const [name, view] of views) {
      if (!named.has(name.toLowerCase())) continue;
      used.unshift(` ${name} ${as} (`, ...withSettings(view), used.length > 0 ? ")," : ")");
      for (const word of view.words) named.add(word);
    }
    const parts = withSettings(query);
    if (used.length === 0) return { ...query, parts };
    const [start, ...rest] = parts as [string, ...ParsedSql["parts"]];
    const own = OWN_WITH.exec(start)?.[0];
    if (own) return { ...query, parts: [own, ...used, `,${start.slice(own.length)}`, ...rest] };
    const split = { views: ["WITH", ...used], rest: parts };
    return { ...query, parts: [...split.views, ` ${start}`, ...rest], split };
  };
}
