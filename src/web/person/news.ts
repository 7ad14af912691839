// What a page can have to say after an attempt to sign in or to link a token. A URL names one by its key.
import type { OpenIdProvider } from "../../auth/auth.ts";
import type { ApiClient } from "../../source/api/client.ts";
import type { Html } from "../page/html.ts";
import { notice } from "../page/layout.ts";
import { ASK_OPERATOR, notAnswering } from "../page/problem.ts";
import type { Visit } from "../page/visit.ts";

type Names = { app: string; provider: string | undefined; token: string };

const notAccepted = ({ app, token }: Names): string =>
  `${app} does not accept that ${token}. Copy it again, or make a new one.`;

const NEWS = {
  signedOut: [200, () => "You are signed out. Your connections go on working. To end one, sign in again."],
  notSaved: [200, () => "Nothing was changed, because you were signed out. Sign in and try again."],
  wrongCode: [400, () => "That code is wrong, has been used or has expired. Check it, or ask for a new one."],
  limited: [429, () => "Too many wrong tries. Wait a minute, then try again."],
  noAccess: [403, ({ app }) => `That account has no access to ${app}. ${ASK_OPERATOR}`],
  lostAccess: [403, ({ app }) => `Your account has no access to ${app}. ${ASK_OPERATOR}`],
  appDown: [503, ({ app }) => notAnswering(app)],

  // About a typed token. The first three are what `whoami` can say of it.
  refused: [400, notAccepted],
  nameless: [400, (names) => `${notAccepted(names)} If it is right, ${names.app} may be in maintenance.`],
  forbidden: [
    400,
    ({ app }) =>
      `${app} turns that token away. If it is copied right, it probably has too few permissions. Make a new one that may read your account and what your assistant is to watch.`,
  ],
  othersToken: [400, () => "That token is someone else's. Use your own, or sign out and sign in with it."],

  // About a trip to the OpenID provider.
  stale: [400, () => "That sign-in took too long or began in another browser. Start again."],
  cancelled: [200, ({ provider }) => `The sign-in was cancelled at ${provider}, or it did not let you in.`],
  providerDown: [503, ({ provider }) => notAnswering(provider)],
  providerRefused: [
    400,
    ({ provider }) => `${provider} did not accept this server's request. ${ASK_OPERATOR}`,
  ],
  unverified: [
    403,
    ({ provider }) => `${provider} has not verified your email address. Do that there, then try again.`,
  ],
} satisfies Record<string, [status: number, (names: Names) => string]>;

export type News = keyof typeof NEWS;

/** The ways in besides a code. `tokenApi` is the app's API, if that takes each person's own token. */
export type Ways = { tokenApi: ApiClient | undefined; openid: OpenIdProvider | undefined };

export function isNews(text: string | null): text is News {
  return text !== null && Object.hasOwn(NEWS, text);
}

/** A page's status and its notice. */
export function tell({ tokenApi, openid }: Ways, visit: Visit, news?: News): [status: number, notice?: Html] {
  if (!news) return [200];
  const [status, words] = NEWS[news];
  const token = tokenApi?.takesUser ? "user name and token" : "token";
  const text = words({ app: visit.product, provider: openid?.label, token });
  return [status, notice(status === 200 ? "muted" : "bad", text)];
}
