/**
 * Where better-sqlite3's native addon is. The library uses the installed one, which better-sqlite3 finds by
 * itself: two copies of SQLite in one process break each other's file locks. The one-file build replaces this
 * module with one that unpacks the addon that it carries.
 */
export function addonPath(): string | undefined {
  return undefined;
}
