import { z } from "zod";
import type { Clock } from "../../runtime/clock.ts";
import { InvalidConfig, parseOrExplain } from "../../runtime/explain.ts";
import type { Logger } from "../../runtime/logger.ts";
import type { Row, Source } from "../contract.ts";
import { declaredSource } from "../declared/source.ts";
import {
  type SqlSourceConfig,
  type SqlSourceInput,
  serverSourceSchema,
  sqliteSourceSchema,
} from "./config.ts";
import { commitSignals } from "./detect/commits.ts";
import { sqlDetection } from "./detect/detection.ts";
import { openHost } from "./host.ts";
import { membership, subjectTest } from "./membership.ts";
import { sourceProblems } from "./problems.ts";
import { Relation } from "./relation.ts";
import { sqlTool } from "./tools/tool.ts";

/** A Source that reads SQLite, PostgreSQL or MySQL, from `createSqlSource`. */
export interface SqlSource extends Source {
  /** Runs read-only SQL with `:name` parameters on the host. */
  query(sql: string, params: Record<string, string | null>): Promise<Row[]>;
  /** The rows of a query about `:claim`, which is exact text, as a subject is. */
  lookUp(sql: string, claim: string): Promise<Row[]>;
  close(): Promise<void>;
}

export interface SqlSourceOptions {
  logger?: Logger;
  clock?: Clock;
  /** Events may name tools that the embedding server has, and this source does not. */
  hostTools?: boolean;
}

// Under its key, so that a mistake is named as it is in a config file.
const inputSchema = z.object({
  source: z.discriminatedUnion("type", [sqliteSourceSchema, serverSourceSchema]),
});

/** Builds a Source from queries. Throws a UsageError for a wrong config. Opens nothing until it is used. */
export function createSqlSource(input: SqlSourceInput, options: SqlSourceOptions = {}): SqlSource {
  const config = checked(input, options.hostTools === true);
  const host = openHost(config, options.logger, options.clock);
  const names = { declared: ["id"], required: ["id"] };
  const scopes = new Map(
    Object.entries(config.scopes).map(([name, text]) => [name, new Relation(host, host.parse(text), names)]),
  );
  const scopeNamed = (name: string): Relation => {
    const scope = scopes.get(name);
    if (!scope) throw new Error(`"${name}" is not in source.scopes`);
    return scope;
  };

  return {
    ...declaredSource(config, {
      offeredIf: ({ offeredIf }) => (offeredIf ? subjectTest(host, host.parse(offeredIf)) : undefined),
      detection: (event) =>
        event.detect && sqlDetection({ host, event, timeZone: config.timeZone }, event.detect),
      rowTool: ({ query, ...tool }, events) =>
        query ? sqlTool({ host, events, timeZone: config.timeZone }, { ...tool, query }) : undefined,
    }),
    isMember: config.member ? membership(host, host.parse(config.member), config.timeZone) : undefined,
    async holds(subject, scope, ids) {
      const keys = ids.map((id) => [id]);
      const rows = await scopeNamed(scope).find(["id"], keys, { subject }, "access");
      return ids.filter((_, index) => rows[index]);
    },
    countHeld: async (subject, scope) => scopeNamed(scope).count("id", { subject }),
    ...commitSignals(host, config),
    query: (text, params) => host.query(text, params),
    lookUp: async (text, claim) =>
      (await membership(host, host.parse(text))(claim)) ? host.query(text, { claim }) : [],
    close: () => host.close(),
  };
}

function checked(input: SqlSourceInput, hostTools: boolean): SqlSourceConfig {
  const { source } = parseOrExplain(inputSchema, { source: input });
  const problems = [...sourceProblems(source, hostTools)];
  if (problems.length > 0) throw new InvalidConfig(problems);
  return source;
}
