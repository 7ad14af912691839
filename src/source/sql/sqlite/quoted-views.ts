// Most builds of SQLite read "open" as a string where no column has that name, and apps have such strings in their
// views. Our build refuses them. So the host's views are covered with temporary ones, which only our connection
// sees, in which exactly those words are in single quotes: `WHERE "state" = "open"` becomes `WHERE "state" = 'open'`.
// SQLite itself says which they are, by refusing to prepare a view for as long as one is left.
import type Database from "better-sqlite3";
import { messageOf } from "../../../runtime/errors.ts";

const QUOTED_STRING = /^no such column: "(.*)" - should this be a string literal/s;
const QUOTED_OR_COMMENT = /('(?:[^']|'')*'|"(?:[^"]|"")*"|`[^`]*`|\[[^\]]*\]|--[^\n]*|\/\*.*?\*\/)/s;

interface View {
  name: string;
  sql: string;
}

/** The word that a statement failed on, if it may be a string in double quotes. */
export function quotedStringIn(error: unknown): string | undefined {
  return QUOTED_STRING.exec(messageOf(error))?.[1];
}

/** Covers a connection's views. What it works out is kept for as long as the host's schema stays the same. */
export class QuotedViews {
  #known: { schema: string; views: View[] } | undefined;

  cover(db: Database.Database): void {
    const objects = db
      .prepare<[], View & { type: string }>("SELECT type, name, sql FROM main.sqlite_schema")
      .all();
    const schema = JSON.stringify(objects);
    const known = this.#known?.schema === schema ? this.#known.views : undefined;
    // Every view is covered, since one in the host's file would not see the cover of another that it reads.
    const views = known ?? objects.filter(({ type }) => type === "view");
    for (const view of views) define(db, view);
    // A view can be mended only after those that it reads.
    for (let isMending = !known; isMending; ) isMending = views.filter((view) => mend(db, view)).length > 0;
    this.#known = { schema, views };
  }
}

/** Rewrites a view's strings, and says whether that made it readable. */
function mend(db: Database.Database, view: View): boolean {
  const written = view.sql.split(QUOTED_OR_COMMENT);
  let pieces = written;
  const failure = (tried: string[]): unknown => {
    try {
      define(db, { name: view.name, sql: tried.join("") });
      db.prepare(`SELECT * FROM temp.${quoted(view.name, '"')}`);
      return undefined;
    } catch (error) {
      return error;
    }
  };

  for (let error = failure(pieces); error; error = failure(pieces)) {
    const word = quotedStringIn(error);
    if (word === undefined || !pieces.includes(quoted(word, '"'))) {
      define(db, view);
      return false;
    }
    pieces = pieces.map((piece) => (piece === quoted(word, '"') ? quoted(word, "'") : piece));
  }
  if (pieces === written) return false;

  // The same word may be a column in another part of the view. Wherever it can be one, it is.
  const withColumn = (): string[] | undefined =>
    written
      .flatMap((piece, index) => (piece === pieces[index] ? [] : [pieces.with(index, piece)]))
      .find((tried) => !failure(tried));
  for (let better = withColumn(); better; better = withColumn()) pieces = better;
  view.sql = pieces.join("");
  define(db, view);
  return true;
}

function define(db: Database.Database, { name, sql }: View): void {
  db.prepare(`DROP VIEW IF EXISTS temp.${quoted(name, '"')}`).run();
  db.prepare(sql.replace(/^CREATE VIEW/i, "CREATE TEMP VIEW")).run();
}

function quoted(text: string, quote: string): string {
  return quote + text.replaceAll(quote, quote + quote) + quote;
}
