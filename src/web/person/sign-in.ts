import type { Auth } from "../../auth/auth.ts";
import type { Core } from "../../core.ts";
import { ifUnanswered } from "../../feed/refusal.ts";
import type { ApiClient, Identity, Whoami } from "../../source/api/client.ts";
import { ownPage } from "../page/paths.ts";
import type { Visit } from "../page/visit.ts";
import type { People } from "./people.ts";
import { isSignInNews, type SignInNews, type SignInPage, toSignIn } from "./sign-in-page.ts";
import { noteKept, tokenIn, wrongToken } from "./token-form.ts";

const MAX_TYPED_LENGTH = 200;

/** What the sign-in page's forms do. One that is sent twice, as by a double click, does the same twice. */
export class SignInForms {
  constructor(
    private readonly core: Pick<Core, "settings" | "members" | "accounts">,
    private readonly auth: Pick<Auth, "invites" | "tokenCheck">,
    private readonly people: People,
    private readonly page: SignInPage,
  ) {}

  async show(visit: Visit): Promise<Response> {
    const [next, news] = [ownPage(visit.query.get("next")), visit.query.get("news")];
    // Someone who is signed in comes here too, when linking through the provider fails, or by the Back button.
    const isOutdated = (news === "signedOut" || news === "stale") && (await this.people.at(visit));
    return isSignInNews(news) && !isOutdated ? this.page.tell(visit, next, news) : visit.goTo(next);
  }

  async withCode(visit: Visit): Promise<Response> {
    const form = await visit.readForm();
    const next = ownPage(form.get("next"));
    const code = form.get("code")?.slice(0, MAX_TYPED_LENGTH) ?? "";
    const news = await this.#tryCode(visit, code).catch(ifUnanswered("appDown" as const));
    return news ? this.page.tell(visit, next, news, { code }) : visit.goTo(next);
  }

  async withToken(visit: Visit, api: ApiClient): Promise<Response> {
    const form = await visit.readForm();
    const next = ownPage(form.get("next"));
    const typed = tokenIn(form, api);
    const news = await this.#tryToken(visit, typed).catch(ifUnanswered("appDown" as const));
    const kept = { user: typed.user?.slice(0, MAX_TYPED_LENGTH) };
    if (typeof news === "object")
      return this.page.refuse(visit, next, wrongToken(this.core.settings.name, api, news.wrong), kept);
    return news ? this.page.tell(visit, next, news, kept) : visit.goTo(next);
  }

  async signOut(visit: Visit): Promise<Response> {
    const next = ownPage((await visit.readForm()).get("next"));
    this.auth.invites.forgetUsed(visit.browser);
    this.people.signOut(visit);
    return toSignIn(visit, next, "signedOut");
  }

  /** Each of these two signs the person in, or says why not. */
  async #tryCode(visit: Visit, code: string): Promise<SignInNews | undefined> {
    const { invites } = this.auth;
    const invite = invites.check(code, visit.browser);
    if (typeof invite === "string") return invite === "wrong" ? "wrongCode" : invite;
    // The code is used up last, so that it survives a host that cannot answer.
    const member = await this.core.members.confirm(invite);
    if (!member) return "noAccess";
    if (!invites.spend(code, visit.browser)) return "wrongCode";
    this.people.signIn(visit, invite.subject, member);
  }

  async #tryToken(
    visit: Visit,
    typed: ReturnType<typeof tokenIn>,
  ): Promise<SignInNews | { wrong: Exclude<Whoami, Identity> } | undefined> {
    const identity = await this.auth.tokenCheck.identify(typed, { browser: visit.browser });
    if (typeof identity === "string") return identity === "limited" ? identity : { wrong: identity };
    const member = await this.core.members.ownerOf(identity);
    if (!member) return "noAccess";
    if (!(await this.core.accounts.linkUnlessWorking(identity, member, { token: typed.token })))
      noteKept(visit);
    this.people.signIn(visit, identity.subject, member, identity.name);
  }
}
