import { assertBodySize, type H3, type H3Event, HTTPError } from "h3";
import { OAuthError } from "../auth/oauth/errors.ts";
import { metadataDocuments, OAUTH_PATHS } from "../auth/oauth/metadata.ts";
import type { OAuthServer } from "../auth/oauth/server.ts";
import type { Settings } from "../config/settings.ts";
import { parseJson } from "../runtime/json.ts";
import { addForOtherSites } from "./cors.ts";

const MAX_OAUTH_BYTES = 32 * 1024;

export function addDiscovery(app: H3, base: string, settings: Settings): void {
  for (const [path, document] of metadataDocuments(settings))
    addForOtherSites(app, settings, "GET", base + path, () => Response.json(document));
}

/** The endpoints that clients call themselves, which answer in JSON. */
export function addClientRoutes(
  app: H3,
  base: string,
  settings: Settings,
  open: () => Promise<OAuthServer>,
): void {
  function post(
    path: string,
    answer: (server: OAuthServer, body: string, headers: Headers) => Promise<Response>,
  ): void {
    addForOtherSites(app, settings, "POST", base + path, async (event) => {
      try {
        const body = await readBody(event);
        return await answer(await open(), body, event.req.headers);
      } catch (error) {
        if (error instanceof OAuthError) return error.toResponse();
        throw error;
      }
    });
  }

  addForOtherSites(app, settings, "GET", base + OAUTH_PATHS.jwks, async () => (await open()).jwks());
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
