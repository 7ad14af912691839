/**
 * `prompt`: the subscription is up to date. `behind`: it has had a backlog for a while. `troubled`: its last attempt
 * failed, or it is still waiting for a first answer.
 */
export type Priority = "prompt" | "behind" | "troubled";

export const PRIORITIES: Priority[] = ["prompt", "behind", "troubled"];

/** Turns that began in the present window and have not ended. Few, since each may cost a TLS handshake. */
const MAX_FRESH = { prompt: 64, behind: 48, troubled: 12 };
/** A turn that outlasts its window is only waiting, for the host or the receiver, and makes room for another. */
const WINDOW_MS = 50;
/** POSTs under way in all. Each priority stops short of the one above, which so always finds room. */
const MAX_POSTS = { prompt: 1024, behind: 768, troubled: 512 };

/** Bounds the work under way. Fast receivers get a few connections, and slow ones as many as keep the pace. */
export class Concurrency {
  posts = 0;
  #fresh: Record<Priority, number> | undefined;

  constructor(private readonly onRoom: () => void) {}

  mayBegin(priority: Priority): boolean {
    return (this.#fresh?.[priority] ?? 0) < MAX_FRESH[priority] && this.mayPost(priority);
  }

  mayPost(priority: Priority): boolean {
    return this.posts < MAX_POSTS[priority];
  }

  /** Counts a turn until the returned function is called, or the window ends. */
  begin(priority: Priority): () => void {
    const fresh = this.#fresh ?? this.#openWindow();
    fresh[priority]++;
    return () => void fresh[priority]--;
  }

  #openWindow(): Record<Priority, number> {
    setTimeout(() => {
      this.#fresh = undefined;
      this.onRoom();
    }, WINDOW_MS).unref();
    this.#fresh = { prompt: 0, behind: 0, troubled: 0 };
    return this.#fresh;
  }
}
