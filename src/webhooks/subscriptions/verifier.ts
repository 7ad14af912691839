import pLimit, { type LimitFunction } from "p-limit";
import { type Caller, ownerOf } from "../../feed/caller.ts";
import { invalidParams, overLimit, Refusal } from "../../feed/refusal.ts";
import { isRecord, parseJson } from "../../runtime/json.ts";
import { RateLimit } from "../../runtime/rate-limit.ts";
import { digest, randomToken } from "../../runtime/tokens.ts";
import { above } from "../../store/table.ts";
import { AddressRefused } from "../http/address-guard.ts";
import type { WebhookClient } from "../http/client.ts";
import type { WebhookParts } from "../parts.ts";

/** Per subject and host. Successes are free, because ChatGPT verifies one path per watch on a single host. */
const FAILURES = { burst: 20, perSecond: 0.1 };
/** Per subject, so that a burst cannot outrun the count of failures. */
const AT_ONCE = 8;
const MAX_QUEUED = 1000;

export interface Callback {
  subscriptionId: string;
  name: string;
  url: string;
  secret: string;
}

/** Has a receiver prove that it wants deliveries, so that nobody can aim them at a stranger. */
export class Verifier {
  readonly #failures: RateLimit;
  readonly #queues = new Map<string, { run: LimitFunction; size: number }>();

  constructor(private readonly parts: Pick<WebhookParts, "store" | "clock"> & { client: WebhookClient }) {
    this.#failures = new RateLimit(FAILURES, parts.clock);
  }

  async verify(caller: Caller, callback: Callback): Promise<void> {
    const { store, clock } = this.parts;
    const { connectionId } = caller;
    // A subscription exists only because its URL was verified, so its lease is the life of that proof.
    const proof = { connectionId, url: callback.url, expiresAt: above(clock.now()) };
    if (!store.table("subscriptions").find(proof))
      await this.#inTurn(ownerOf(caller), () => this.#challenge(caller, callback));
    store.table("failedVerifications").remove({ connectionId, name: callback.name });
  }

  async #inTurn(owner: string, work: () => Promise<void>): Promise<void> {
    const queue = this.#queues.get(owner) ?? { run: pLimit(AT_ONCE), size: 0 };
    if (queue.size >= MAX_QUEUED)
      throw overLimit("pendingVerifications", MAX_QUEUED, "Too many verifications are under way");
    this.#queues.set(owner, queue);
    queue.size++;
    try {
      await queue.run(work);
    } finally {
      if (--queue.size === 0) this.#queues.delete(owner);
    }
  }

  async #challenge(caller: Caller, { subscriptionId, name, url, secret }: Callback): Promise<void> {
    const { store, client, clock } = this.parts;
    const { origin, hostname } = new URL(url);
    const limitKey = `${hostname} ${ownerOf(caller)}`;
    if (!this.#failures.allows(limitKey)) {
      const message = `Too many failed verifications at ${hostname}. Wait a minute.`;
      throw overLimit("failedVerifications", FAILURES.burst, message);
    }

    const challenge = randomToken(24);
    const id = `msg_verification_${randomToken()}`;
    const body = JSON.stringify({ type: "verification", challenge });
    const message = { subscriptionId, url, secrets: [secret], id, body };
    let answer = await client.post(message);
    if (client.metStaleConnection(answer)) answer = await client.post(message, { onNewConnection: true });
    if (!answer.failure && echoes(Buffer.concat(answer.body).toString().trim(), challenge)) return;

    if (client.isClosed) throw new Error("stopped during a verification");
    const refused = answer.error instanceof AddressRefused && answer.error.message;
    const reason = refused ? "address_refused" : (answer.failure ?? "challenge_failed");
    this.#failures.take(limitKey);
    const failure = { connectionId: caller.connectionId, name, origin, reason, at: clock.now() };
    store.table("failedVerifications").insert(failure, "replace");
    if (refused) throw invalidParams("delivery.url", refused);
    // Nothing of the receiver's answer is passed on, or we would be a way to read other people's servers.
    throw new Refusal("callbackEndpointError", `The callback could not be verified: ${reason}`, { reason });
  }
}

// It compares digests, so that the time taken gives nothing away.
function echoes(body: string, challenge: string): boolean {
  const answer = parseJson(body) ?? body;
  const given = isRecord(answer) ? answer.challenge : answer;
  return typeof given === "string" && digest(given) === digest(challenge);
}
