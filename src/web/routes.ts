import type { H3 } from "h3";
import { type Auth, OPENID_CALLBACK_PATH } from "../auth/auth.ts";
import { OAUTH_PATHS } from "../auth/oauth/metadata.ts";
import type { Core } from "../core.ts";
import type { HostSignIn } from "../embedding.ts";
import { homePage } from "./home.ts";
import { addClientRoutes, addDiscovery } from "./oauth-routes.ts";
import { pageHandler } from "./page/page-handler.ts";
import { CONNECTIONS_PATH, CONSENT_PATH, SIGN_IN_PATH } from "./page/paths.ts";
import type { Visit } from "./page/visit.ts";
import { AccountPage, LINK_PATH, UNLINK_PATH } from "./person/account.ts";
import { ApprovalsSection, DECIDE_PATH } from "./person/approvals.ts";
import { ALLOW_PATH, END_PATH, RIGHTS_PATH, STOP_PATH } from "./person/connection-card.ts";
import { ConnectionsPage } from "./person/connections.ts";
import { ConsentPage } from "./person/consent.ts";
import { OpenIdSignIn } from "./person/openid-sign-in.ts";
import { People } from "./person/people.ts";
import { SignInForms } from "./person/sign-in.ts";
import { SignInPage } from "./person/sign-in-page.ts";

/** Adds discovery, OAuth and a person's pages to an app, under the path `base`. */
export type SignInRoutes = (app: H3, base: string) => void;

export function signInRoutes(core: Core, auth: Auth, host: HostSignIn | undefined): SignInRoutes {
  const { settings, api, members, accounts, logger } = core;
  const { server, openid } = auth;
  const people = new People(core, auth.signIns, host);
  const signInPage = new SignInPage(core, auth, people);
  const signIn = new SignInForms(core, auth, people, signInPage);
  const account = api?.needsToken ? new AccountPage(core, api, auth, people) : undefined;
  const approvals = new ApprovalsSection({ core, people, signIn: signInPage });
  const connections = new ConnectionsPage({ core, people, signIn: signInPage, approvals, account });

  return (app, base) => {
    const page = (method: "GET" | "POST", path: string, answer: (visit: Visit) => Promise<Response>): H3 =>
      app.on(method, base + path, pageHandler(core, answer));

    addDiscovery(app, base, settings);
    page("GET", "/", async (visit) => visit.show(homePage(settings)));
    page("GET", CONNECTIONS_PATH, (visit) => connections.show(visit));
    page("GET", END_PATH, (visit) => connections.askToEnd(visit));
    page("POST", END_PATH, (visit) => connections.end(visit));
    page("GET", RIGHTS_PATH, (visit) => connections.changeRights(visit));
    page("POST", RIGHTS_PATH, (visit) => connections.changeRights(visit));
    page("POST", STOP_PATH, (visit) => connections.stopWatch(visit));
    page("POST", ALLOW_PATH, (visit) => connections.allowWatch(visit));
    page("POST", DECIDE_PATH, (visit) => approvals.decide(visit));
    page("GET", SIGN_IN_PATH, (visit) => signIn.show(visit));
    page("POST", SIGN_IN_PATH, (visit) => signIn.withCode(visit));
    page("POST", "/sign-out", (visit) => signIn.signOut(visit));
    // A form that is turned down shows a page at its own address, which may be opened again.
    for (const path of [STOP_PATH, ALLOW_PATH, DECIDE_PATH, CONSENT_PATH, "/sign-in/token"])
      page("GET", path, async (visit) => visit.goTo(CONNECTIONS_PATH));
    if (api && account) {
      page("POST", "/sign-in/token", (visit) => signIn.withToken(visit, api));
      page("GET", LINK_PATH, (visit) => account.show(visit));
      page("POST", LINK_PATH, (visit) => account.link(visit));
      page("POST", UNLINK_PATH, (visit) => account.unlink(visit));
    }
    if (openid) {
      const throughProvider = new OpenIdSignIn({ openid, members, accounts, people, logger });
      page("POST", "/sign-in/openid", (visit) => throughProvider.start(visit));
      page("GET", OPENID_CALLBACK_PATH, (visit) => throughProvider.finish(visit));
    }
    if (server) {
      const consent = new ConsentPage({ core, server, people, signIn: signInPage, account });
      page("GET", OAUTH_PATHS.authorization, (visit) => consent.show(visit));
      page("POST", CONSENT_PATH, (visit) => consent.decide(visit));
      addClientRoutes(app, base, settings, server);
    }
  };
}
