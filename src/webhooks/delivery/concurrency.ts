/**
 * `prompt`: the subscription is up to date. `behind`: it has had a backlog for a while. `troubled`: its last attempt
 * failed, or it is still waiting for a first answer.
 */
export type Priority = "prompt" | "behind" | "troubled";

export const PRIORITIES: Priority[] = ["prompt", "behind", "troubled"];

/** How many turns may be added to those under way in one window. Few, since each may cost a TLS handshake. */
const GROWTH = { prompt: 24, behind: 24, troubled: 12 };
const WINDOW_MS = 50;
/** POSTs under way in all. Each priority stops short of the one above, which so always finds room. */
const MAX_POSTS = { prompt: 1024, behind: 768, troubled: 512 };

/**
 * Bounds the work under way. A turn that outlasts its window is only waiting, for the host or a receiver, and stops
 * counting. So fast receivers are served by two dozen connections, and slow ones get 480 more each second.
 */
export class Concurrency {
  posts = 0;
  #window: Record<Priority, number> | undefined;

  constructor(private readonly onRoom: () => void) {}

  mayBegin(priority: Priority): boolean {
    return (this.#window?.[priority] ?? 0) < GROWTH[priority] && this.mayPost(priority);
  }

  mayPost(priority: Priority): boolean {
    return this.posts < MAX_POSTS[priority];
  }

  /** Counts a turn until the returned function is called, or the window ends. */
  begin(priority: Priority): () => void {
    const window = this.#window ?? this.#openWindow();
    const idleBefore = performance.nodeTiming.idleTime;
    window[priority]++;
    return () => {
      // A slow turn hands its connection on. One that only waited for our own work must not: more connections would
      // make each turn slower still, and they would pile up.
      const wasSlow = performance.nodeTiming.idleTime - idleBefore > WINDOW_MS;
      (wasSlow ? (this.#window ?? this.#openWindow()) : window)[priority]--;
    };
  }

  #openWindow(): Record<Priority, number> {
    setTimeout(() => {
      this.#window = undefined;
      this.onRoom();
    }, WINDOW_MS).unref();
    this.#window = { prompt: 0, behind: 0, troubled: 0 };
    return this.#window;
  }
}
