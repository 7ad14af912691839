import type { Accounts } from "../auth/accounts/accounts.ts";
import type { Approvals } from "../auth/approvals.ts";
import type { Settings } from "../config/settings.ts";
import type { Access } from "../feed/access/access.ts";
import type { Members } from "../feed/access/members.ts";
import type { Feed } from "../feed/feed.ts";
import type { Followers } from "../feed/followers.ts";
import type { History } from "../feed/history.ts";
import type { WatchList } from "../feed/watch-list.ts";
import type { Logger } from "../runtime/logger.ts";
import type { Catalog } from "../source/catalog.ts";
import type { Toolbox } from "../tools/toolbox.ts";
import type { Registrar } from "../webhooks/subscriptions/registrar.ts";
import type { Subscriptions } from "../webhooks/subscriptions/subscriptions.ts";

/** What a poll, a stream and the wait tool read events with. */
export interface ReadParts {
  feed: Feed;
  access: Access;
  history: History;
  watchList: WatchList;
  followers: Followers;
  logger: Logger;
}

/** What serves the `events/…` methods. */
export interface EventParts extends ReadParts {
  settings: Settings;
  accounts: Accounts;
  registrar: Registrar;
  subscriptions: Subscriptions;
}

/** What serves the greeting and the `tools/…` methods. */
export interface ToolParts extends ReadParts {
  settings: Settings;
  accounts: Accounts;
  members: Members;
  catalog: Catalog;
  toolbox: Toolbox;
  approvals: Approvals;
}
