import { z } from "zod";
import type { Clock } from "../../runtime/clock.ts";
import { parseOrExplain } from "../../runtime/explain.ts";
import type { Logger } from "../../runtime/logger.ts";
import { isRequest } from "../api/config.ts";
import type { Guarded, Row, Source, Tool } from "../contract.ts";
import { declaredSource } from "../declared/source.ts";
import { refuseMistakes } from "../report.ts";
import { filterValues, mapValues } from "../walk.ts";
import {
  type EventConfig,
  type SqlSourceInput,
  serverSourceSchema,
  sqliteSourceSchema,
  type ToolConfig,
} from "./config.ts";
import { commitSignals } from "./detect/commits.ts";
import { sqlDetection } from "./detect/detection.ts";
import { openHost } from "./host.ts";
import { membership, subjectTest } from "./membership.ts";
import { checkSqlSource } from "./problems.ts";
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
  const { source: config } = parseOrExplain(inputSchema, { source: input });
  refuseMistakes((report) => checkSqlSource(report, config, options.hostTools));
  const host = openHost(config, options.logger, options.clock);
  const names = { declared: ["id"], required: ["id"] };
  const scopes = mapValues(config.scopes, (text) => new Relation(host, host.parse(text), names));
  const scopeNamed = (name: string): Relation => {
    if (!Object.hasOwn(scopes, name)) throw new Error(`"${name}" is not in source.scopes`);
    return scopes[name] as Relation;
  };
  const offeredIf = ({ offeredIf: text }: EventConfig | ToolConfig): Guarded["offeredIf"] =>
    text ? subjectTest(host, host.parse(text)) : undefined;
  const queryTool = (tool: ToolConfig, name: string): Tool => {
    const readBy = Object.values(config.events).filter((event) => event.tool === name);
    return { ...sqlTool(host, tool, readBy), offeredIf: offeredIf(tool) };
  };

  return {
    ...declaredSource(config, {
      offeredIf,
      detection: (event) => event.detect && sqlDetection(host, event, event.detect),
    }),
    tools: mapValues(
      filterValues(config.tools, (tool) => !isRequest(tool)),
      queryTool,
    ),
    isMember: config.member ? membership(host, host.parse(config.member)) : undefined,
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
