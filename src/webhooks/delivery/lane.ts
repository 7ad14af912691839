import type { Cancel } from "../../runtime/clock.ts";
import type { Pending } from "../subscriptions/outbox.ts";
import type { Parcel } from "./courier.ts";

/** One subscription's share of the sender. It exists only while the subscription has something pending. */
export class Lane {
  packed: Parcel[] = [];
  packedAt = 0;
  /** Where the last batch ended. The next one starts there, unless the outbox has changed since. */
  bookmark: Pending | undefined;
  /** The keys of the messages on the wire. */
  readonly sending = new Set<string | number>();
  slow = 0;
  mayHaveDue = false;
  /** It last looked while results were outstanding, which can hide a message that was added again. */
  awaitsLedger = false;
  packing = false;
  /** Until the alarm. */
  paused = false;
  cancelAlarm: Cancel | undefined;

  constructor(readonly id: string) {}

  /** Has the next batch read from the start of its outbox. */
  lookAgain(): void {
    this.mayHaveDue = true;
    this.awaitsLedger = false;
    this.bookmark = undefined;
  }
}
