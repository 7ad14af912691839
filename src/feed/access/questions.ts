// The one job that settles who could see an event when it was recorded: for every remembered reader, in every mode,
// whoever decides.
//
// An event commits with an open question for each reader of its type. Each reader's questions stand in a line of their
// own, so one whose answers fail or hang holds up nobody else. The job goes round the lines, a page of events at a
// time, until all have caught up. `line.ts` tells what becomes of a question there.
//
// Example: Bob polls once a day. At 9:00 a ticket is recorded that he may not see, and his verdict is no. At
// noon it is opened to him. His evening poll passes over the event, and so over the title that it had at 9:00.
import { setImmediate as nextTurn } from "node:timers/promises";
import { SECOND } from "../../runtime/clock.ts";
import { within } from "../../runtime/deadline.ts";
import { Pacer, Urgency } from "../../runtime/pacer.ts";
import { TimeShare } from "../../runtime/time-share.ts";
import type { EventKind } from "../../source/catalog.ts";
import { Line, type LineParts, restAfter } from "./line.ts";
import type { Reader } from "./readers.ts";

/** Few, so that the checks of deliveries and polls never queue behind many of these. */
const READERS_AT_ONCE = 8;
/** A question that hangs holds up the other readers' for this long. Its answer still counts when it comes. */
const PATIENCE_MS = SECOND;
/** With many readers and steady events, the job rests to spare the host. Never for long, or "then" would be late. */
const SHARE = 1 / 2;

export class Questions {
  readonly #lines = new Map<string, Line>();
  /** For each type: the event up to which every line has caught up. */
  readonly #askedThrough = new Map<EventKind, number>();
  readonly #rounds: Pacer;
  #retry: Promise<void> | undefined;

  constructor(private readonly parts: LineParts) {
    const { catalog, clock } = parts;
    this.#rounds = new Pacer(clock, [new TimeShare(clock, SHARE, PATIENCE_MS).join()], async () => {
      for (const kind of catalog.events.values()) await this.#goRound(kind).catch(this.#retryLater);
    });
  }

  start(): void {
    this.parts.log.onAppend(this.#wake);
    this.#wake();
  }

  lineOf(kind: EventKind, reader: Reader): Line {
    const key = `${kind.name} ${reader.subject}`;
    const line =
      this.#lines.get(key) ?? new Line(this.parts, kind, reader, (other) => this.lineOf(kind, other));
    this.#lines.set(key, line);
    line.reader = reader;
    return line;
  }

  /** Resolves once the events so far have been asked about, or the host or the app has kept us waiting. */
  async settle(): Promise<void> {
    const asked = () => Promise.all(Array.from(this.#lines.values(), (line) => line.asked()));
    await within(PATIENCE_MS, this.#rounds.request(Urgency.now).then(asked));
  }

  async stop(): Promise<void> {
    this.parts.timers.stop();
    for (const line of this.#lines.values()) line.tellNews();
    await this.#rounds.stop();
    this.parts.verdicts.write();
  }

  async #goRound(kind: EventKind): Promise<void> {
    const { log, readers, verdicts, timers } = this.parts;
    const [{ name }, { head }] = [kind, log];
    const after = this.#askedThrough.get(kind) ?? (verdicts.firstOpen(name) ?? head + 1) - 1;
    const hasEvents = log.page({ name, after, limit: 0 }).hasMore;
    const lines = hasEvents ? readers.ofEvent(name).map((reader) => this.lineOf(kind, reader)) : [];
    const catchUp = (line: Line): Promise<unknown> =>
      line.catchUp(after).then((hasMore) => hasMore && this.#wake(), this.#retryLater);
    for (let start = 0; start < lines.length && !timers.isStopped; start += READERS_AT_ONCE) {
      if (start > 0) await nextTurn();
      await within(PATIENCE_MS, Promise.all(lines.slice(start, start + READERS_AT_ONCE).map(catchUp)));
    }
    const slowest = lines.reduce((least, line) => Math.min(least, line.askedThrough), head);
    this.#askedThrough.set(kind, slowest);
  }

  readonly #wake = (): void => void this.#rounds.request(Urgency.prompt);

  readonly #retryLater = (error: unknown): void => {
    this.#retry ??= restAfter(error, this.parts).then(() => {
      this.#retry = undefined;
      this.#wake();
    });
  };
}
