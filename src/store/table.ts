import type Database from "better-sqlite3";
import type { Insertable, Selectable } from "kysely";

/** Column → the value that it must have. NULL equals nothing, so it cannot be asked for. */
type Where<Row> = { [Column in keyof Row]?: NonNullable<Row[Column]> };

/**
 * One table's statements that need only column names, each compiled when it is first used. Any other is written with
 * kysely, for `Store.prepare`.
 *
 *     store.table("readers").update({ subject, name }, { readAt: now });
 *
 * Every key of an argument becomes a column of the statement, so pass a literal, and never a user's object.
 */
export class Table<Columns> {
  readonly #statements = new Map<string, Database.Statement<unknown[], Selectable<Columns>>>();

  constructor(
    private readonly db: Database.Database,
    private readonly name: string,
  ) {}

  find(where: Where<Selectable<Columns>>): Selectable<Columns> | undefined {
    return this.#prepare(`SELECT * FROM ${this.name} WHERE ${matching(where)}`).get(Object.values(where));
  }

  all(where: Where<Selectable<Columns>> = {}, orderBy?: keyof Columns & string): Selectable<Columns>[] {
    const text = `SELECT * FROM ${this.name} WHERE ${matching(where)}${orderBy ? ` ORDER BY "${orderBy}"` : ""}`;
    return this.#prepare(text).all(Object.values(where));
  }

  /** `onConflict` is for a row that has the same key as another. */
  insert(row: Insertable<Columns>, onConflict: "abort" | "ignore" | "replace" = "abort"): Database.RunResult {
    const columns = Object.keys(row).map((column) => `"${column}"`);
    const text = `INSERT OR ${onConflict} INTO ${this.name} (${columns}) VALUES (${columns.map(() => "?")})`;
    return this.#prepare(text).run(Object.values(row));
  }

  /** Returns how many rows it changed, as `remove` does. */
  update(where: Where<Selectable<Columns>>, values: Partial<Selectable<Columns>>): number {
    const text = `UPDATE ${this.name} SET ${pairsOf(values)} WHERE ${matching(where)}`;
    return this.#prepare(text).run(Object.values(values), Object.values(where)).changes;
  }

  remove(where: Where<Selectable<Columns>>): number {
    return this.#prepare(`DELETE FROM ${this.name} WHERE ${matching(where)}`).run(Object.values(where))
      .changes;
  }

  #prepare(text: string): Database.Statement<unknown[], Selectable<Columns>> {
    const statement = this.#statements.get(text) ?? this.db.prepare(text);
    this.#statements.set(text, statement);
    return statement;
  }
}

function pairsOf(values: object): string[] {
  return Object.keys(values).map((column) => `"${column}" = ?`);
}

function matching(where: object): string {
  return pairsOf(where).join(" AND ") || "1";
}
