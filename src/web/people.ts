import type { HostSignIn } from "../api.ts";
import { SIGN_IN_MS, type SignIns } from "../auth/sign-ins.ts";
import type { Core } from "../core.ts";
import type { Member } from "../feed/inquiry.ts";
import type { Credential } from "../feed/members.ts";
import { idText } from "../source/ids.ts";
import { type Html, html } from "./html.ts";
import type { Visit } from "./visit.ts";

const COOKIE = "sign-in";

export interface Person extends Credential {
  /** Then it is not for us to sign them out. */
  signedInByHost: boolean;
}

/** Who is at the browser. */
export class People {
  constructor(
    private readonly core: Core,
    private readonly signIns: SignIns,
    readonly host: HostSignIn | undefined,
  ) {}

  async at(visit: Visit): Promise<Person | undefined> {
    const { host } = this;
    const { members } = this.core;
    const hostUser = host && idText(await this.core.access.ask(() => host.user(visit.event.req)));
    if (hostUser)
      return {
        subject: hostUser,
        since: await members.sinceOf(hostUser),
        suspendedAt: null,
        signedInByHost: true,
      };
    const signIn = this.signIns.find(visit.cookie(COOKIE) ?? "");
    if (!signIn) return undefined;
    // Someone who has left may still see and end their connections. Once the id is in use again, they sign in anew.
    const isSuperseded = (await members.hasLeft(signIn)) && (await members.sinceOf(signIn.subject)) !== null;
    return isSuperseded ? undefined : { ...signIn, signedInByHost: false };
  }

  signIn(visit: Visit, subject: string, { since }: Member): void {
    visit.setCookie(COOKIE, this.signIns.start(subject, since ?? ""), SIGN_IN_MS);
  }

  signOut(visit: Visit): void {
    this.signIns.end(visit.cookie(COOKIE) ?? "");
    visit.setCookie(COOKIE, "", 0);
  }
}

/** Says who is signed in, with a way out that leads to `next`. */
export function whoCorner(visit: Visit, { subject, signedInByHost }: Person, next: string): Html {
  const signOut = visit.form("/sign-out", { next }, html`<button class="link">Sign out</button>`);
  return html`<div class="row muted"><span>Signed in as <bdi>${subject}</bdi></span>${!signedInByHost && signOut}</div>`;
}
