import { UsageError } from "../../runtime/errors.ts";

/** What a watch shows to the server: a key, or the tokens of a sign-in. */
export interface WatchCredential {
  /** The bearer token to send, if there is one yet. */
  current(): string | undefined;
  /** The server has answered `token` with this 401. Gets another, or throws. */
  renew(token: string | undefined, refusal: Response): Promise<void>;
  accepted?(): void;
  /** A token for the woken command, with most of its life ahead of it. */
  lend(): Promise<string | undefined>;
}

export function keyCredential(key: string): WatchCredential {
  // fetch would refuse other characters with an error that quotes the key.
  if (!/^[!-~]+$/.test(key))
    throw new UsageError("The key is empty, or has spaces or other stray characters.");
  return {
    current: () => key,
    renew: () =>
      Promise.reject(new UsageError("The server does not accept this key. It may have been revoked.")),
    lend: async () => key,
  };
}
