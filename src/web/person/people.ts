import type { Account, Accounts } from "../../auth/accounts/accounts.ts";
import type { AccountSecret } from "../../auth/accounts/linked-tokens.ts";
import type { Connection, Connections } from "../../auth/connections.ts";
import { SIGN_IN_MS, type SignIns } from "../../auth/sign-in/sign-ins.ts";
import type { HostSignIn } from "../../embedding.ts";
import type { Access } from "../../feed/access/access.ts";
import { isSamePerson, type Member, SOMEBODY } from "../../feed/access/holder.ts";
import type { Credential, Members } from "../../feed/access/members.ts";
import { ifUnanswered } from "../../feed/refusal.ts";
import { MINUTE } from "../../runtime/clock.ts";
import type { Identity } from "../../source/api/client.ts";
import { idText } from "../../source/ids.ts";
import { type Content, type Html, html } from "../page/html.ts";
import { notice } from "../page/layout.ts";
import { PATHS } from "../page/paths.ts";
import type { Visit } from "../page/visit.ts";
import type { PageVisit } from "./page-visit.ts";

const COOKIE = "sign-in";
/** Has the next page say that signing in kept the linked token. A consent page's query is the client's, so it cannot. */
const KEPT_COOKIE = "kept";

export interface SignedInPerson extends Credential {
  name: string;
  /** Undefined if the host says that they are not a member. */
  member: Member | undefined;
  /** The host app's own session signed them in, so we cannot sign them out. */
  signedInByHost: boolean;
}

export type SignedInVisit = PageVisit & { person: SignedInPerson };

interface Parts {
  access: Access;
  members: Members;
  accounts: Accounts;
  connections: Connections;
  signIns: SignIns;
  host: HostSignIn | undefined;
}

/** Who is at the browser, and what is theirs. What an earlier or later holder of their id has is left out. */
export class People {
  constructor(private readonly parts: Parts) {}

  async at(visit: Visit): Promise<SignedInPerson | undefined> {
    const { members, access, signIns, host } = this.parts;
    const subject = host && idText(await access.ask(() => host.user(visit.event.req)));
    if (subject) {
      // The host's session gives only an id. Without an answer on who holds that id now, the page must fail.
      const member = await members.find(subject);
      const credential = { subject, since: member?.since ?? null, suspendedAt: null };
      return { ...credential, member, name: this.#nameOf(credential, member?.name), signedInByHost: true };
    }
    const signIn = signIns.find(visit.cookie(COOKIE) ?? "");
    if (!signIn) return undefined;
    const member = await members.confirm(signIn).catch(ifUnanswered(SOMEBODY));
    // Someone who has left may still see and end their connections. Once the id is in use again, they sign in anew.
    if (!member && (await members.sinceOf(signIn.subject)) !== null) return undefined;
    const name = this.#nameOf(signIn, member?.name ?? signIn.name);
    return { ...signIn, member, name, signedInByHost: false };
  }

  /** The embedding host's own sign-in page, if it has one. */
  hostPage(returnTo: string): string | undefined {
    return this.parts.host?.url?.(returnTo);
  }

  /** The host can take seconds to answer, in which a person may have been offboarded. */
  isStillSignedIn(visit: SignedInVisit): boolean {
    return visit.person.signedInByHost || this.parts.signIns.find(visit.cookie(COOKIE) ?? "") !== undefined;
  }

  /** Live and ended, oldest first. */
  connectionsOf(person: Credential): Connection[] {
    return this.parts.connections.ofSubject(person.subject).filter((one) => isSamePerson(one, person));
  }

  accountOf(person: Credential): Account | undefined {
    const account = this.parts.accounts.find(person.subject);
    return account && isSamePerson(account, person) ? account : undefined;
  }

  signIn(visit: Visit, subject: string, { since }: Member, name?: string): void {
    this.parts.signIns.end(visit.cookie(COOKIE) ?? "");
    visit.setCookie(COOKIE, this.parts.signIns.start(subject, since, name), SIGN_IN_MS);
  }

  /** Links the token that someone signs in with, unless they have one that works. Then the next page says so. */
  async offerToken(visit: Visit, identity: Identity, member: Member, secret: AccountSecret): Promise<void> {
    const isLinked = await this.parts.accounts.linkUnlessWorking(identity, member, secret);
    if (!isLinked) visit.setCookie(KEPT_COOKIE, "yes", MINUTE);
  }

  signOut(visit: Visit): void {
    this.parts.signIns.end(visit.cookie(COOKIE) ?? "");
    visit.setCookie(COOKIE, "", 0);
  }

  #nameOf(person: Credential, known: string | null | undefined): string {
    const { subject } = person;
    return known || this.accountOf(person)?.name || (/^\d+$/.test(subject) ? `user ${subject}` : subject);
  }
}

/** Says who is signed in, and lets them sign out. */
export function whoCorner(visit: SignedInVisit): Html {
  const { name, signedInByHost } = visit.person;
  const signOut = visit.form(
    PATHS.signOut,
    { next: visit.next },
    html`<button class="link">Sign out</button>`,
  );
  return html`<div class="row muted"><span>Signed in as <bdi>${name}</bdi></span>${!signedInByHost && signOut}</div>`;
}

export function keptNotice(visit: Visit): Content {
  if (!visit.cookie(KEPT_COOKIE)) return undefined;
  visit.setCookie(KEPT_COOKIE, "", 0);
  const words = html`You are signed in. Your assistants go on using the token that you linked before. To change that,
    choose <a href="${visit.url(PATHS.connections)}#account">Replace the token</a>.`;
  return notice("muted", words);
}
