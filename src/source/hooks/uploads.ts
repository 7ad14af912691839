// A signature can be checked only once the whole body has come, so until then a stranger's call looks like the app's.
// To refuse new calls when memory is short would let three idle sockets keep the app out, and many apps call only once.
// So the largest upload is given up instead, and of equals the oldest. The app's are small, and over in a moment.
import { type Permit, tooMany } from "../../runtime/admission.ts";

const MAX_HELD_BYTES = 48 * 1024 * 1024;
/** What any call counts as, which leaves room for 600. */
const MIN_BYTES = Math.floor(MAX_HELD_BYTES / 600);

interface Upload {
  bytes: number;
  giveUp(error: Error): void;
}

/** Bounds the memory of the calls to hooks whose bodies are still arriving. */
export class Uploads {
  /** The oldest first. */
  readonly #open = new Set<Upload>();
  #heldBytes = 0;

  /** Rejects with a 429 if it is given up. */
  receive(read: (permit: Permit) => Promise<Buffer>): Promise<Buffer> {
    return new Promise((resolve, giveUp) => {
      const upload = { bytes: 0, giveUp };
      let charged = 0;
      const charge = (bytes: number): void => {
        charged += bytes;
        if (this.#open.has(upload)) this.#grow(upload, Math.max(charged, MIN_BYTES));
        if (!this.#open.has(upload)) throw noRoom();
      };
      const release = (): void => this.#end(upload);
      this.#open.add(upload);
      this.#grow(upload, MIN_BYTES);
      read({ charge, release, takeTurn: async () => {} })
        .finally(release)
        .then(resolve, giveUp);
    });
  }

  #grow(upload: Upload, bytes: number): void {
    this.#heldBytes += bytes - upload.bytes;
    upload.bytes = bytes;
    while (this.#heldBytes > MAX_HELD_BYTES) {
      const largest = [...this.#open].reduce((a, b) => (b.bytes > a.bytes ? b : a));
      this.#end(largest);
      largest.giveUp(noRoom());
    }
  }

  #end(upload: Upload): void {
    if (this.#open.delete(upload)) this.#heldBytes -= upload.bytes;
  }
}

// Closing the connection is what frees the part that has arrived.
function noRoom(): Error {
  return tooMany("Too many uploads are under way", { connection: "close" });
}
