// What the sign-in page's forms do. One that is sent twice, as by a double click, signs in twice.
import type { TokenCheck } from "../../auth/accounts/token-check.ts";
import type { Invites } from "../../auth/sign-in/invites.ts";
import type { Members } from "../../feed/access/members.ts";
import { ifUnanswered } from "../../feed/refusal.ts";
import { isNews, type News } from "./news.ts";
import { type Answer, type PageVisit, typedIn } from "./page-visit.ts";
import { type SignInParts, showSignIn, toSignIn } from "./sign-in-page.ts";
import { tokenIn } from "./token-form.ts";

interface Parts extends SignInParts {
  members: Members;
  invites: Invites;
  tokenCheck: TokenCheck;
}

export async function showNews(parts: Parts, visit: PageVisit): Promise<Response> {
  const news = visit.fields.get("news");
  // Someone who is signed in comes here too, when linking through the provider fails, or by the Back button.
  const isOutdated = (news === "signedOut" || news === "stale") && (await parts.people.at(visit));
  return isNews(news) && !isOutdated ? showSignIn(parts, visit, news) : visit.goTo(visit.next);
}

export const signInWithCode = signInForm(async ({ invites, members, people }, visit) => {
  const code = typedIn(visit, "code") ?? "";
  const invite = invites.check(code, visit.browser);
  if (typeof invite === "string") return invite === "wrong" ? "wrongCode" : invite;
  // The code is used up last, so that it survives a host that cannot answer.
  const member = await members.confirm(invite);
  if (!member) return "noAccess";
  if (!invites.spend(code, visit.browser)) return "wrongCode";
  people.signIn(visit, invite.subject, member);
});

export const signInWithToken = signInForm(async ({ tokenApi, tokenCheck, members, people }, visit) => {
  const typed = tokenIn(visit, tokenApi);
  const identity = await tokenCheck.identify(typed, { browser: visit.browser });
  if (typeof identity === "string") return identity;
  const member = await members.ownerOf(identity);
  if (!member) return "noAccess";
  await people.offerToken(visit, identity, member, { token: typed.token });
  people.signIn(visit, identity.subject, member, identity.name);
});

export function signOut({ invites, people }: Parts, visit: PageVisit): Response {
  invites.forgetUsed(visit.browser);
  people.signOut(visit);
  return toSignIn(visit, "signedOut");
}

/** `attempt` signs the person in, or says why not. */
function signInForm(attempt: (parts: Parts, visit: PageVisit) => Promise<News | undefined>): Answer<Parts> {
  return async (parts, visit) => {
    const news = await attempt(parts, visit).catch(ifUnanswered<News>("appDown"));
    return news ? showSignIn(parts, visit, news) : visit.goTo(visit.next);
  };
}
