import { assertBodySize, type H3, type H3Event, HTTPError } from "h3";
import type { HostSignIn } from "../api.ts";
import { type Auth, OPENID_CALLBACK_PATH } from "../auth/auth.ts";
import { OAuthError } from "../auth/oauth/errors.ts";
import { metadataDocuments, OAUTH_PATHS } from "../auth/oauth/metadata.ts";
import type { OAuthServer } from "../auth/oauth/server.ts";
import type { Core } from "../core.ts";
import { ConnectionsPage } from "./connections.ts";
import { CONSENT_PATH, ConsentPage } from "./consent.ts";
import { pageHandler } from "./page-handler.ts";
import { People } from "./people.ts";
import { SignInPage } from "./sign-in.ts";
import type { Visit } from "./visit.ts";

const MAX_OAUTH_BYTES = 32 * 1024;

/** Adds discovery, OAuth and a person's pages to an app, under the path `base`. */
export type SignInRoutes = (app: H3, base: string) => void;

export function signInRoutes(core: Core, auth: Auth, host: HostSignIn | undefined): SignInRoutes {
  const { server, openid } = auth;
  const documents = metadataDocuments(core.settings);
  const people = new People(core, auth.signIns, host);
  const signIn = new SignInPage(core, auth, people);
  const connections = new ConnectionsPage(core, people, signIn);

  return (app, base) => {
    const page = (method: "GET" | "POST", path: string, answer: (visit: Visit) => Promise<Response>): H3 =>
      app.on(method, base + path, pageHandler(core, answer));

    for (const [path, document] of documents) {
      app.get(base + path, () =>
        Response.json(document, { headers: { "access-control-allow-origin": "*" } }),
      );
    }
    page("GET", "/connections", (visit) => connections.show(visit));
    page("POST", "/connections/end", (visit) => connections.end(visit));
    page("GET", "/sign-in", async (visit) => visit.redirect(visit.url("/connections")));
    page("POST", "/sign-in", (visit) => signIn.withCode(visit));
    page("POST", "/sign-out", (visit) => signIn.signOut(visit));
    if (openid) {
      page("POST", "/sign-in/openid", (visit) => signIn.startOpenId(visit, openid));
      page("GET", OPENID_CALLBACK_PATH, (visit) => signIn.finishOpenId(visit, openid));
    }
    if (server) {
      const consent = new ConsentPage(core, server, people, signIn);
      page("GET", OAUTH_PATHS.authorization, (visit) => consent.show(visit));
      page("POST", CONSENT_PATH, (visit) => consent.decide(visit));
      addClientRoutes(app, base, server);
    }
  };
}

/** The endpoints that clients call themselves, which answer in JSON. */
function addClientRoutes(app: H3, base: string, open: () => Promise<OAuthServer>): void {
  function post(
    path: string,
    answer: (server: OAuthServer, body: string, headers: Headers) => Promise<Response>,
  ): void {
    app.post(base + path, async (event) => {
      try {
        const body = await readBody(event);
        return await answer(await open(), body, event.req.headers);
      } catch (error) {
        if (error instanceof OAuthError) return error.toResponse();
        throw error;
      }
    });
  }

  app.get(base + OAUTH_PATHS.jwks, async () => (await open()).jwks());
  post(OAUTH_PATHS.registration, (server, body) => server.register(parseJson(body)));
  for (const path of [OAUTH_PATHS.token, OAUTH_PATHS.revocation]) {
    post(path, (server, body, headers) => server.post(path, headers, new URLSearchParams(body)));
  }
}

async function readBody(event: H3Event): Promise<string> {
  try {
    assertBodySize(event, MAX_OAUTH_BYTES);
    return await event.req.text();
  } catch (error) {
    if (HTTPError.isError(error)) throw new OAuthError(error.status, "invalid_request", error.message);
    throw error;
  }
}

function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    throw new OAuthError(400, "invalid_client_metadata", "the body is not JSON");
  }
}
