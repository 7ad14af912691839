import type { H3 } from "h3";
import { type Auth, OPENID_CALLBACK_PATH } from "../auth/auth.ts";
import { OAUTH_PATHS } from "../auth/oauth/metadata.ts";
import type { Core } from "../core.ts";
import type { HostSignIn } from "../embedding.ts";
import { homePage } from "./home.ts";
import { addClientRoutes, addDiscovery } from "./oauth-routes.ts";
import { relativeTime } from "./page/layout.ts";
import { pageHandler } from "./page/page-handler.ts";
import { ownPage, PATHS } from "./page/paths.ts";
import type { Visit } from "./page/visit.ts";
import { link, showLink, unlink } from "./person/account.ts";
import { decide } from "./person/approvals.ts";
import { allowWatch, changeRights, endConnection, showConnections, stopWatch } from "./person/connections.ts";
import { consent } from "./person/consent.ts";
import { finishOpenId, startOpenId } from "./person/openid-sign-in.ts";
import type { Answer, PageVisit } from "./person/page-visit.ts";
import { People } from "./person/people.ts";
import { showNews, signInWithCode, signInWithToken, signOut } from "./person/sign-in.ts";
import { signedIn } from "./person/sign-in-page.ts";

/** Returns what adds discovery, OAuth and a person's pages to an app, under the path `base`. */
export function signInRoutes(
  core: Core,
  auth: Auth,
  host: HostSignIn | undefined,
): (app: H3, base: string) => void {
  const { settings, api, clock } = core;
  const { server, openid } = auth;
  const people = new People({ ...core, ...auth, host });
  const parts = { ...core, ...auth, people, tokenApi: api?.needsToken ? api : undefined };

  async function read(visit: Visit, isForm: boolean): Promise<PageVisit> {
    const fields = isForm ? await visit.readForm() : visit.query;
    const when = (at: number) => relativeTime(at, clock.now());
    return Object.assign(visit, { isForm, fields, next: ownPage(fields.get("next")), when });
  }

  return (app, base) => {
    function page(method: "GET" | "POST", path: string, answer: Answer<typeof parts>): void {
      const handler = pageHandler(core, async (visit) => answer(parts, await read(visit, method === "POST")));
      app.on(method, base + path, handler);
    }

    addDiscovery(app, base, settings);
    page("GET", "/", (_, visit) => visit.show(homePage(settings)));
    page("GET", PATHS.connections, signedIn(showConnections));
    page("GET", PATHS.end, endConnection);
    page("POST", PATHS.end, endConnection);
    page("GET", PATHS.change, changeRights);
    page("POST", PATHS.change, changeRights);
    page("POST", PATHS.stop, stopWatch);
    page("POST", PATHS.allow, allowWatch);
    page("POST", PATHS.decide, signedIn(decide));
    page("GET", PATHS.signIn, showNews);
    page("POST", PATHS.signIn, signInWithCode);
    page("POST", PATHS.signOut, signOut);
    // A form that is turned down shows a page at its own address, which may be opened again.
    for (const path of [PATHS.stop, PATHS.allow, PATHS.decide, PATHS.consent, PATHS.token, PATHS.unlink])
      page("GET", path, (_, visit) => visit.goTo(PATHS.connections));
    if (parts.tokenApi) {
      page("POST", PATHS.token, signInWithToken);
      page("GET", PATHS.link, signedIn(showLink));
      page("POST", PATHS.link, signedIn(link));
      page("POST", PATHS.unlink, signedIn(unlink));
    }
    if (openid) {
      page("POST", PATHS.openId, (_, visit) => startOpenId({ ...parts, openid }, visit));
      page("GET", OPENID_CALLBACK_PATH, (_, visit) => finishOpenId({ ...parts, openid }, visit));
    }
    if (server) {
      page("GET", OAUTH_PATHS.authorization, (_, visit) => consent({ ...parts, server }, visit));
      page("POST", PATHS.consent, (_, visit) => consent({ ...parts, server }, visit));
      addClientRoutes(app, base, settings, server);
    }
  };
}
