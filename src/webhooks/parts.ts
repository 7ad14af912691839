import type { Settings } from "../config/settings.ts";
import type { Access } from "../feed/access/access.ts";
import type { FindCaller } from "../feed/caller.ts";
import type { Feed } from "../feed/feed.ts";
import type { History } from "../feed/history.ts";
import type { EventLog } from "../feed/log.ts";
import type { Pauses } from "../feed/pauses.ts";
import type { WatchList } from "../feed/watch-list.ts";
import type { MonotonicClock } from "../runtime/clock.ts";
import type { Logger } from "../runtime/logger.ts";
import type { Resolver } from "../runtime/resolver.ts";
import type { Catalog } from "../source/catalog.ts";
import type { Source } from "../source/contract.ts";
import type { Store } from "../store/store.ts";

/** What webhooks are given by the rest of the server. Each file picks those that it uses. */
export interface WebhookParts {
  settings: Settings;
  store: Store;
  source: Source;
  catalog: Catalog;
  log: EventLog;
  history: History;
  pauses: Pauses;
  access: Access;
  feed: Feed;
  watchList: WatchList;
  findCaller: FindCaller;
  clock: MonotonicClock;
  resolver: Resolver;
  logger: Logger;
}
