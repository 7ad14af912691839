import type { Account } from "../../auth/accounts/accounts.ts";
import type { Connection } from "../../auth/connections.ts";
import { SIGN_IN_MS, type SignIns } from "../../auth/sign-in/sign-ins.ts";
import type { Core } from "../../core.ts";
import type { HostSignIn } from "../../embedding.ts";
import type { Member } from "../../feed/access/check.ts";
import { type Credential, isSamePerson } from "../../feed/access/members.ts";
import { ifUnanswered } from "../../feed/refusal.ts";
import { idText } from "../../source/ids.ts";
import { type Html, html } from "../page/html.ts";
import type { Visit } from "../page/visit.ts";

const COOKIE = "sign-in";

export interface SignedInPerson extends Credential {
  name: string;
  /** Undefined if the host says that they are not a member. */
  member: Member | undefined;
  /** The host app's own session signed them in, so we cannot sign them out. */
  signedInByHost: boolean;
}

/** Who is at the browser, and what is theirs. What an earlier or later holder of their id has is left out. */
export class People {
  constructor(
    private readonly core: Pick<Core, "access" | "members" | "accounts" | "connections">,
    private readonly signIns: SignIns,
    readonly host: HostSignIn | undefined,
  ) {}

  async at(visit: Visit): Promise<SignedInPerson | undefined> {
    const { host } = this;
    const { members, access } = this.core;
    const subject = host && idText(await access.ask(() => host.user(visit.event.req)));
    if (subject) {
      // The host's session gives only an id. Which holder of that id this is takes the host's answer, so a failure throws.
      const member = await members.find(subject);
      const credential = { subject, since: member ? (member.since ?? "") : null, suspendedAt: null };
      return { ...credential, member, name: this.#nameOf(credential, member?.name), signedInByHost: true };
    }
    const signIn = this.signIns.find(visit.cookie(COOKIE) ?? "");
    if (!signIn) return undefined;
    const member = await members.confirm(signIn).catch(ifUnanswered<Member>({}));
    // Someone who has left may still see and end their connections. Once the id is in use again, they sign in anew.
    if (!member && (await members.sinceOf(signIn.subject)) !== null) return undefined;
    return {
      ...signIn,
      member,
      name: this.#nameOf(signIn, member?.name ?? signIn.name),
      signedInByHost: false,
    };
  }

  /** The host can take seconds to answer, in which a person may have been offboarded. */
  isStillSignedIn(visit: Visit, { signedInByHost }: SignedInPerson): boolean {
    return signedInByHost || this.signIns.find(visit.cookie(COOKIE) ?? "") !== undefined;
  }

  /** Live and ended, oldest first. */
  connectionsOf(person: Credential): Connection[] {
    return this.core.connections.ofSubject(person.subject).filter((one) => isSamePerson(one, person));
  }

  accountOf(person: Credential): Account | undefined {
    const account = this.core.accounts.find(person.subject);
    return account && isSamePerson(account, person) ? account : undefined;
  }

  signIn(visit: Visit, subject: string, { since }: Member, name?: string): void {
    this.signIns.end(visit.cookie(COOKIE) ?? "");
    visit.setCookie(COOKIE, this.signIns.start(subject, since ?? "", name), SIGN_IN_MS);
  }

  signOut(visit: Visit): void {
    this.signIns.end(visit.cookie(COOKIE) ?? "");
    visit.setCookie(COOKIE, "", 0);
  }

  #nameOf(person: Credential, known: string | null | undefined): string {
    const { subject } = person;
    return known || this.accountOf(person)?.name || (/^\d+$/.test(subject) ? `user ${subject}` : subject);
  }
}

/** Says who is signed in, with a way out that leads to `next`. */
export function whoCorner(visit: Visit, { name, signedInByHost }: SignedInPerson, next: string): Html {
  const signOut = visit.form("/sign-out", { next }, html`<button class="link">Sign out</button>`);
  return html`<div class="row muted"><span>Signed in as <bdi>${name}</bdi></span>${!signedInByHost && signOut}</div>`;
}
