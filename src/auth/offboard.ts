import type { Store } from "../store/store.ts";
import type { Accounts } from "./accounts/accounts.ts";
import type { Auth } from "./auth.ts";
import type { Connections } from "./connections.ts";

/** Ends every way in that a person has: connections, keys, outside tokens, unused codes, sign-ins and their linked token. */
export function offboard(
  { store, connections, accounts }: { store: Store; connections: Connections; accounts: Accounts },
  { invites, signIns }: Pick<Auth, "invites" | "signIns">,
  subject: string,
): void {
  store.transaction(() => {
    invites.cancel(subject);
    signIns.endAll(subject);
    accounts.unlink(subject);
    connections.offboard(subject);
  });
}
