import type { Row } from "../guarded.ts";

/** Header name, in lower case → value. */
export type HookHeaders = Record<string, string>;

/** Why a call is not believed to be the app's. */
export type Distrust = "unsigned" | "wrong_signature" | "stale";

/** A call whose signature was right. */
export interface Delivery {
  body: unknown;
  /** All but the header that holds the signature, which may be the secret itself. */
  headers: HookHeaders;
  /** It is the same when the app sends the call again. */
  id: string;
}

/** One of the app's own webhooks. */
export interface Hook {
  /** Whether a call is worth reading the body of. */
  isSigned(headers: HookHeaders): boolean;
  /** Calls `parse` only on bytes whose signature is right. */
  open(
    call: { bytes: Buffer; headers: HookHeaders; now: number },
    parse: (bytes: Buffer) => unknown,
  ): Delivery | Distrust;
}

/** How an event type is made from a hook's deliveries. */
export interface EventHook {
  from: string;
  /** Empty for a delivery that is about something else. Throws if an expression fails, or gives no row or id. */
  rowsIn(delivery: Delivery): Promise<{ id: string; row: Row }[]>;
}
