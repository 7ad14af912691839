import { SendProgress } from "./delivery/checkpoint.ts";
import { Sender } from "./delivery/sender.ts";
import { WebhookClient } from "./http/client.ts";
import type { WebhookParts } from "./parts.ts";
import { Outbox } from "./subscriptions/outbox.ts";
import { Registrar } from "./subscriptions/registrar.ts";
import { Subscriptions } from "./subscriptions/subscriptions.ts";
import { Verifier } from "./subscriptions/verifier.ts";

/** Wires `http/`, then `subscriptions/`, then `delivery/`, whose algorithm is told in `delivery/sender.ts`. */
export function createWebhooks(parts: WebhookParts) {
  const client = new WebhookClient(parts);
  const outbox = new Outbox(parts.store, (id) => sender.noteOutbox(id));
  const subscriptions = new Subscriptions({
    ...parts,
    outbox,
    onEnd: (id) => sender.drop(id),
    placeToKeep: (subscription) => sender.placeToKeep(subscription),
  });
  const checkpoint = new SendProgress(parts);
  const common = { ...parts, client, outbox, subscriptions, checkpoint };
  const sender: Sender = new Sender(common);
  const registrar = new Registrar({ ...common, sender, verifier: new Verifier(common) });
  return { outbox, subscriptions, checkpoint, sender, registrar };
}
