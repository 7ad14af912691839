import type { HostSignIn } from "../api.ts";
import { SIGN_IN_MS, type SignIns } from "../auth/sign-ins.ts";
import type { Core } from "../core.ts";
import { idText } from "../source/ids.ts";
import { type Html, html } from "./html.ts";
import type { Visit } from "./visit.ts";

const COOKIE = "sign-in";

export interface Person {
  subject: string;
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
    const hostUser = host && idText(await this.core.access.ask(() => host.user(visit.event.req)));
    if (hostUser) return { subject: hostUser, signedInByHost: true };
    const token = visit.cookie(COOKIE);
    const subject = token && this.signIns.subjectOf(token);
    return subject ? { subject, signedInByHost: false } : undefined;
  }

  isMember(subject: string): Promise<boolean> {
    return this.core.access.inquire().isMember(subject);
  }

  signIn(visit: Visit, subject: string): void {
    visit.setCookie(COOKIE, this.signIns.start(subject), SIGN_IN_MS);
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
