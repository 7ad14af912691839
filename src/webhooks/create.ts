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
import { SendProgress } from "./delivery/checkpoint.ts";
import { DeliveryCheck } from "./delivery/delivery-check.ts";
import { Sender } from "./delivery/sender.ts";
import { WebhookClient } from "./http/client.ts";
import { Outbox } from "./subscriptions/outbox.ts";
import { Registrar } from "./subscriptions/registrar.ts";
import { Subscriptions } from "./subscriptions/subscriptions.ts";
import { Verifier } from "./subscriptions/verifier.ts";

interface Parts {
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

/** Wires `http/`, then `subscriptions/`, then `delivery/`, whose algorithm is told in `delivery/sender.ts`. */
export function createWebhooks(parts: Parts) {
  const { settings, store } = parts;
  const { trustedOrigins, proxy, timeoutSeconds, retrySeconds } = settings.webhooks;

  const client = new WebhookClient({ ...parts, trustedOrigins, proxy, timeoutSeconds });
  const outbox = new Outbox(store);
  const subscriptions = new Subscriptions({ ...parts, outbox });
  const common = { ...parts, client, outbox, subscriptions };
  const checkpoint = new SendProgress(common);
  const sender = new Sender({
    ...common,
    checkpoint,
    deliveryCheck: new DeliveryCheck(common),
    retrySeconds,
  });
  subscriptions.cursorsBy((subscription) => sender.placeToKeep(subscription));
  const registrar = new Registrar({ ...common, verifier: new Verifier(common), deliveries: sender });
  return { outbox, subscriptions, checkpoint, sender, registrar };
}
