import type Database from "better-sqlite3";
import {
  type Compilable,
  DummyDriver,
  Kysely,
  type RawBuilder,
  SqliteAdapter,
  SqliteIntrospector,
  SqliteQueryCompiler,
  sql,
} from "kysely";
import type { Tables } from "./schema.ts";

/** Stands for a statement's named parameters while kysely builds it. */
export type Params<Values> = { [Name in keyof Values]-?: RawBuilder<Values[Name]> };

export type Build<Values, Result> = (db: Kysely<Tables>, p: Params<Values>) => Compilable<Result>;

export interface Statement<Values, Result> {
  all(values: Values): Result[];
  get(values: Values): Result | undefined;
  /** The connection can do nothing else until the loop over this ends. */
  iterate(values: Values): Iterable<Result>;
  run(values: Values): Database.RunResult;
}

// kysely only types and compiles. Its execute() is eight times slower than a cached statement, and its
// asynchronous transactions would take in other callers' writes on our one connection.
const builder = new Kysely<Tables>({
  dialect: {
    createAdapter: () => new SqliteAdapter(),
    createDriver: () => new DummyDriver(),
    createIntrospector: (db) => new SqliteIntrospector(db),
    createQueryCompiler: () => new SqliteQueryCompiler(),
  },
});

class Placeholder {
  constructor(readonly name: string) {}
}

const placeholders = new Proxy({}, { get: (_, name: string) => sql.val(new Placeholder(name)) });

/** The statement is compiled when it is first used, since a command needs few and a server never needs many. */
export function prepare<Values, Result>(
  db: Database.Database,
  build: Build<Values, Result>,
): Statement<Values, Result> {
  let statement: Database.Statement<unknown[], Result> | undefined;
  let parameters: readonly unknown[] = [];
  const compiled = (): Database.Statement<unknown[], Result> => {
    if (statement) return statement;
    const query = build(builder, placeholders as Params<Values>).compile();
    [statement, parameters] = [db.prepare(query.sql), query.parameters];
    return statement;
  };
  const bind = (values: Values): unknown[] =>
    parameters.map((given) => (given instanceof Placeholder ? values[given.name as keyof Values] : given));
  return {
    all: (values) => compiled().all(...bind(values)),
    get: (values) => compiled().get(...bind(values)),
    iterate: (values) => compiled().iterate(...bind(values)),
    run: (values) => compiled().run(...bind(values)),
  };
}
