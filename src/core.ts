import { Accounts } from "./auth/accounts/accounts.ts";
import { TokenCipher } from "./auth/accounts/token-cipher.ts";
import { Whoamis } from "./auth/accounts/whoamis.ts";
import { Approvals } from "./auth/approvals.ts";
import { Connections, callerOf } from "./auth/connections.ts";
import { ToolCalls } from "./auth/tool-calls.ts";
import type { Settings } from "./config/settings.ts";
import { createDetection } from "./detect/create.ts";
import { Access } from "./feed/access/access.ts";
import { AppDecider } from "./feed/access/app-decider.ts";
import { Members } from "./feed/access/members.ts";
import { Moves } from "./feed/access/moves.ts";
import { Questions } from "./feed/access/questions.ts";
import { Readers } from "./feed/access/readers.ts";
import { AccessRule } from "./feed/access/rule.ts";
import { Verdicts } from "./feed/access/verdicts.ts";
import type { FindCaller } from "./feed/caller.ts";
import { Feed } from "./feed/feed.ts";
import { Followers } from "./feed/followers.ts";
import { History } from "./feed/history.ts";
import { EventLog } from "./feed/log.ts";
import { Pauses } from "./feed/pauses.ts";
import { Turns } from "./feed/turns.ts";
import { WatchList } from "./feed/watch-list.ts";
import { Withheld } from "./feed/withheld.ts";
import { Admission } from "./runtime/admission.ts";
import { type Clock, DAY, monotonic } from "./runtime/clock.ts";
import type { Logger } from "./runtime/logger.ts";
import type { Resolver } from "./runtime/resolver.ts";
import { Timers } from "./runtime/timers.ts";
import { ApiClient } from "./source/api/client.ts";
import { Upstream } from "./source/api/upstream.ts";
import type { Catalog } from "./source/catalog.ts";
import type { Source } from "./source/contract.ts";
import type { Store } from "./store/store.ts";
import { ApprovedCalls } from "./tools/approved-calls.ts";
import { Toolbox } from "./tools/toolbox.ts";
import { UpstreamTools } from "./tools/upstream-tools.ts";
import { Writer } from "./tools/writer.ts";
import { createWebhooks } from "./webhooks/create.ts";

/** All that comes from outside. */
export interface Surroundings {
  settings: Settings;
  store: Store;
  source: Source;
  catalog: Catalog;
  clock: Clock;
  resolver: Resolver;
  logger: Logger;
}

export type Core = ReturnType<typeof createCore>;

/**
 * Wires the parts, in the order that an event travels, so that each can take those of the stages before it. It starts
 * nothing and writes nothing, so a command can use it to look at the store beside a running server.
 */
export function createCore(surroundings: Surroundings) {
  const { settings, store, source } = surroundings;
  const { sweepSeconds, limits } = settings;
  const clock = monotonic(surroundings.clock);
  const connectionsUrl = `${settings.publicUrl}/connections`;
  const base = { ...surroundings, clock, timers: new Timers(clock) };

  // An event is found and recorded.
  const log = new EventLog(store, clock);
  const pauses = new Pauses({ ...base, log });
  const history = new History({ ...base, log, pauses, retentionMs: settings.retentionDays * DAY });
  const recording = { ...base, log, pauses, history, moves: new Moves(base) };
  const detection = createDetection({ ...recording, sweepSeconds });

  // Someone asks for it.
  const connections = new Connections(store, clock);
  const findCaller: FindCaller = (id) => callerOf(connections.find(id));
  const admission = new Admission(clock);
  const watchList = new WatchList({ ...base, connectionsUrl });
  const api = source.api && new ApiClient(source.api, clock);
  const cipher = new TokenCipher(settings.dataDir);
  const accounts = new Accounts({ ...base, api, cipher, linkUrl: connectionsUrl });
  const asking = { ...recording, connections, findCaller, admission, watchList, api, accounts };

  // The host says whether they may see it.
  const membership = source.api?.whoami.since
    ? { isMember: (subject: string) => accounts.memberOf(subject) }
    : source;
  const access = new Access({ ...asking, membership });
  const members = new Members({ ...base, access });
  const readers = new Readers(base);
  const verdicts = new Verdicts({ ...base, readers });
  const tokenUses = new Whoamis(asking);
  const deciding = { ...asking, access, members, readers, verdicts, tokenUses, logins: accounts };
  const decider = new AppDecider(deciding);
  const onNews = (subject: string, seq: number): void => webhooks.sender.noteNews(subject, seq);
  const questions = new Questions({ ...deciding, decider, onNews, atOnce: api?.settings.concurrency ?? 1 });
  const rule = new AccessRule({ ...deciding, questions });
  const turns = new Turns(base);
  const withheld = new Withheld(deciding);
  const feed = new Feed({ ...deciding, rule, turns, withheld });
  const reading = { ...deciding, questions, rule, turns, withheld, feed };

  // It is delivered.
  const followers = new Followers({ ...reading, maxPerConnection: limits.streamsPerConnection });
  const webhooks = createWebhooks(reading);

  // The woken agent reads and acts.
  const toolCalls = new ToolCalls(store, clock);
  const approvals = new Approvals({ ...base, toolCalls });
  const upstream = source.upstream && new Upstream(source.upstream, clock);
  const acting = { ...reading, ...detection, toolCalls, approvals, upstream };
  const upstreamTools = upstream && new UpstreamTools({ ...acting, upstream });
  const writer = new Writer({ ...acting, agentTurns: limits.agentTurns, connectionsUrl });
  const toolbox = new Toolbox({ ...acting, writer, upstreamTools });
  const approvedCalls = new ApprovedCalls({ ...acting, toolbox });

  return { ...acting, ...webhooks, followers, toolbox, approvedCalls };
}
