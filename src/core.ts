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
 * Wires the parts, in the order that an event travels. It starts nothing and writes nothing, so a command can
 * use it to look at the store beside a running server.
 */
export function createCore(surroundings: Surroundings) {
  const { settings, store, source, catalog, resolver, logger } = surroundings;
  const { sweepSeconds, limits } = settings;
  const clock = monotonic(surroundings.clock);
  const retentionMs = settings.retentionDays * DAY;
  const connectionsUrl = `${settings.publicUrl}/connections`;

  // An event is found and recorded.
  const log = new EventLog(store, clock);
  const pauses = new Pauses({ store, log, clock });
  const history = new History({ store, log, pauses, clock, retentionMs });
  const moves = new Moves({ store, catalog, clock });
  const timers = new Timers(clock);
  const detection = createDetection({
    store,
    source,
    catalog,
    log,
    moves,
    timers,
    clock,
    logger,
    sweepSeconds,
  });

  // Someone asks for it.
  const connections = new Connections(store, clock);
  const findCaller: FindCaller = (id) => callerOf(connections.find(id));
  const admission = new Admission(clock);
  const watchList = new WatchList({ store, clock, connectionsUrl });
  const api = source.api && new ApiClient(source.api, clock);
  const cipher = new TokenCipher(settings.dataDir);
  const accounts = new Accounts({ store, api, cipher, clock, logger, linkUrl: connectionsUrl });

  // The host says whether they may see it.
  const membership = source.api?.whoami.since
    ? { isMember: (subject: string) => accounts.memberOf(subject) }
    : source;
  const access = new Access({ source, membership, log, moves, clock, logger });
  const members = new Members({ store, source, access, clock, logger });
  const readers = new Readers({ store, clock });
  const verdicts = new Verdicts({ store, readers, clock, logger });
  const deciding = {
    timers,
    tokenUses: new Whoamis({ accounts, timers, clock }),
    pauses,
    log,
    catalog,
    access,
    members,
    readers,
    verdicts,
    store,
    logins: accounts,
    clock,
    logger,
  };
  const decider = new AppDecider({ ...deciding, api });
  const onNews = (subject: string, seq: number): void => webhooks.sender.noteNews(subject, seq);
  const questions = new Questions({ ...deciding, decider, onNews, atOnce: api?.settings.concurrency ?? 1 });
  const rule = new AccessRule({ ...deciding, questions });
  const turns = new Turns({ store, catalog, clock });
  const withheld = new Withheld({ store, readers, verdicts, clock });
  const feed = new Feed({ ...deciding, history, rule, turns, withheld });

  // It is delivered.
  const maxPerConnection = limits.streamsPerConnection;
  const followers = new Followers({
    feed,
    log,
    access,
    pauses,
    clock,
    watchList,
    findCaller,
    maxPerConnection,
  });
  const webhooks = createWebhooks({
    settings,
    store,
    source,
    catalog,
    log,
    history,
    pauses,
    access,
    feed,
    watchList,
    findCaller,
    clock,
    resolver,
    logger,
  });

  // The woken agent reads and acts.
  const toolCalls = new ToolCalls(store, clock);
  const upstream = source.upstream && new Upstream(source.upstream, clock);
  const upstreamTools = upstream && new UpstreamTools({ upstream, logins: accounts, catalog, clock, logger });
  const approvals = new Approvals({ store, toolCalls, clock });
  const acting = { store, findCaller, toolCalls, approvals, logger };
  const writer = new Writer({
    ...acting,
    turns,
    timers,
    writes: detection.writes,
    agentTurns: limits.agentTurns,
    connectionsUrl,
  });
  const toolbox = new Toolbox({
    ...acting,
    writer,
    catalog,
    feed,
    access,
    api,
    logins: accounts,
    upstream: upstreamTools,
  });
  const approvedCalls = new ApprovedCalls({ ...acting, toolbox, writer, clock });

  return {
    ...surroundings,
    ...{ clock, log, pauses, history, ...detection },
    ...{ connections, findCaller, admission, watchList, api, accounts },
    ...{ access, members, readers, verdicts, withheld, questions, rule, feed },
    ...{ followers, ...webhooks },
    ...{ toolCalls, approvals, approvedCalls, upstream, toolbox },
  };
}
