import type { ParameterConfig } from "./config.ts";
import { type Dialect, type ParsedSql, parseSql } from "./parse.ts";
import { Setting } from "./settings.ts";

export interface SharedConfig {
  views?: Record<string, string>;
  parameters?: Record<string, ParameterConfig>;
}

const OWN_WITH = /^WITH\b(?: RECURSIVE\b)?/i;

/** What every query of a source may name: its views and its parameters. */
export class Shared {
  readonly #views: [name: string, query: ParsedSql][];
  readonly #settings: Map<string, Setting>;

  constructor(
    private readonly dialect: Dialect,
    { views = {}, parameters = {} }: SharedConfig,
  ) {
    this.#views = Object.entries(views).map(([name, text]) => [name, parseSql(text, dialect)]);
    this.#settings = new Map(
      Object.entries(parameters).map(([name, config]) => [name, new Setting(name, config)]),
    );
  }

  /** A query with its views in front and its settings in place. */
  parse(text: string): ParsedSql {
    const query = parseSql(text, this.dialect);
    const withSettings = (parts: ParsedSql["parts"]): ParsedSql["parts"] =>
      parts.map((part) =>
        typeof part === "string" ? part : { ...part, setting: this.#settings.get(part.name) },
      );
    const [views, parts] = [withSettings(this.#viewsOf(query)), withSettings(query.parts)];
    if (views.length === 0) return { ...query, parts };
    const [start, ...rest] = parts as [string, ...ParsedSql["parts"]];
    const own = OWN_WITH.exec(start)?.[0];
    if (own) return { ...query, parts: [own, ...views, `,${start.slice(own.length)}`, ...rest] };
    return {
      ...query,
      parts: ["WITH", ...views, ` ${start}`, ...rest],
      split: { views: ["WITH", ...views], rest: parts },
    };
  }

  #viewsOf({ words }: ParsedSql): ParsedSql["parts"] {
    // A view that is named twice would otherwise be computed whole, for the sake of the few ids at hand.
    const as = this.dialect === "mysql" ? "AS" : "AS NOT MATERIALIZED";
    const named = new Set(words);
    const used: ParsedSql["parts"] = [];
    for (const [name, view] of [...this.#views].reverse()) {
      if (!named.has(name.toLowerCase())) continue;
      used.unshift(` ${name} ${as} (`, ...view.parts, used.length > 0 ? ")," : ")");
      for (const word of view.words) named.add(word);
    }
    return used;
  }
}
