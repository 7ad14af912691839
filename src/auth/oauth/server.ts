import type { Client, Interaction, InteractionResults, Provider } from "oidc-provider";
import type { Settings } from "../../config/settings.ts";
import type { Credential, Members } from "../../feed/access/members.ts";
import { type MonotonicClock, SECOND } from "../../runtime/clock.ts";
import type { Logger } from "../../runtime/logger.ts";
import type { Resolver } from "../../runtime/resolver.ts";
import type { Store } from "../../store/store.ts";
import type { Connection, Connections, Rights } from "../connections.ts";
import { type CallProvider, providerCaller } from "./call-provider.ts";
import { isDocumentUrl, parseClient } from "./clients/client-metadata.ts";
import { Clients } from "./clients/clients.ts";
import { destinationOf } from "./clients/redirects.ts";
import { BadAuthorization, OAuthError, unavailable } from "./errors.ts";
import { beginGrant } from "./grants.ts";
import { OAUTH_PATHS, resourceOf, SCOPE } from "./metadata.ts";
import { createProvider } from "./provider.ts";
import type { ServerKeys } from "./server-keys.ts";
import type { Tokens } from "./tokens.ts";

// Client libraries send these out of habit. Without `openid` they are unknown, and so ignored (RFC 6749, section 3.1).
const OPENID_PARAMETERS = ["nonce", "max_age", "acr_values", "claims", "claims_locales", "id_token_hint"];

interface Parts {
  settings: Settings;
  store: Store;
  clock: MonotonicClock;
  logger: Logger;
  resolver: Resolver;
  connections: Connections;
  tokens: Tokens;
  members: Members;
}

/** A valid authorization request. Nothing is kept of it: each step of sign-in and consent presents it again. */
export interface Authorization {
  query: string;
  clientId: string;
  /** Whatever the client calls itself. */
  clientName: string;
  /** The host of its metadata document, if it has one. Unlike the name, this cannot be made up. */
  publisher: string | undefined;
  returnsTo: URL;
  /** Each of these gives the response that takes the browser back to the client. */
  allow(person: Credential, rights: Rights, replaced: Connection[]): Promise<Response>;
  deny(): Promise<Response>;
}

/** Our authorization server. Its methods throw an OAuthError for what cannot be sent back to a client. */
export class OAuthServer {
  readonly #clients: Clients;
  readonly #provider: Provider;
  readonly #exchange: CallProvider;

  constructor(
    private readonly parts: Parts,
    keys: ServerKeys,
  ) {
    const { settings, store, clock, resolver, logger } = parts;
    const { trustedOrigins, proxy } = settings.webhooks;
    this.#clients = new Clients(store, clock, { resolver, trustedOrigins, proxy }, keys.registration);
    const addresses = { issuer: settings.publicUrl, resource: resourceOf(settings) };
    this.#provider = createProvider({
      ...parts,
      ...addresses,
      signingKey: keys.signing,
      clients: this.#clients,
    });
    this.#exchange = providerCaller(this.#provider, logger);
  }

  async register(json: unknown): Promise<Response> {
    const client = parseClient(json);
    await this.#provider.Client.validate(this.#clients.metadata("new", client)).catch((error) => {
      throw new OAuthError(400, error.error, error.error_description);
    });
    const metadata = this.#clients.metadata(await this.#clients.register(client), client);
    return Response.json(
      { ...metadata, client_id_issued_at: Math.floor(this.parts.clock.now() / SECOND) },
      { status: 201, headers: { "cache-control": "no-store" } },
    );
  }

  /** The token and revocation endpoints. */
  async post(path: string, from: Headers, form: URLSearchParams): Promise<Response> {
    const headers = Object.fromEntries(
      [...from].filter(([name]) => /^(authorization|content-type)$/.test(name)),
    );
    // A grant has one scope, so there is nothing to narrow.
    form.delete("scope");
    const request = { path, headers, form: this.#withPlainResource(form) };
    const { response, oidc } = await this.#exchange(request).catch((error) => {
      // The client's document or keys are gone or wrong. It gets nothing, but keeps its tokens in case they return.
      const isPublishersFault = error instanceof OAuthError && error.status === 400;
      throw isPublishersFault && form.has("refresh_token") ? unavailable(error.message) : error;
    });
    // The old refresh token is spent last of all, or a retry after a failure on our side would count as theft.
    const replaced = oidc?.entities.RotatedRefreshToken;
    if (replaced && response.ok) this.parts.tokens.spend(replaced.jti);
    return response;
  }

  async jwks(): Promise<Response> {
    return (await this.#exchange({ path: OAUTH_PATHS.jwks })).response;
  }

  /** Checks an authorization request. Throws a BadAuthorization for one that its client can be told about. */
  async authorize(query: string): Promise<Authorization> {
    const params = this.#withPlainResource(new URLSearchParams(query));
    const openid = params.get("scope")?.split(" ").includes("openid");
    // Scopes that we do not know are ignored (RFC 6749, section 3.3), and a missing one is assumed.
    params.set("scope", `${SCOPE} offline_access${openid ? " openid" : ""}`);
    if (!openid) for (const name of OPENID_PARAMETERS) params.delete(name);
    // We always ask for consent. Unless oidc-provider is told so, it drops offline_access.
    if (params.get("prompt") !== "none") params.set("prompt", "consent");

    const { response, oidc, refusal } = await this.#exchange({
      path: `${OAUTH_PATHS.authorization}?${params}`,
    });
    const interaction = oidc?.entities.Interaction;
    if (!interaction) {
      const answer = await forBrowser(response);
      throw new BadAuthorization(refusal, query, new URL(oidc?.params?.redirect_uri as string), answer);
    }
    await interaction.destroy();

    const { clientId, clientName: ownName } = oidc.client as Client;
    const returnsTo = new URL(interaction.params.redirect_uri as string);
    const publisher = isDocumentUrl(clientId) ? new URL(clientId).host : undefined;
    const clientName = ownName ?? publisher ?? destinationOf(returnsTo);
    return {
      query,
      clientId,
      clientName,
      publisher,
      returnsTo,
      allow: (person, rights, replaced) => {
        const { store, connections } = this.parts;
        const grantId = store.transaction(() => {
          for (const { id } of replaced) connections.revoke(id);
          return beginGrant(connections, person, { id: clientId, name: clientName }, rights);
        });
        return this.#resume(interaction, { login: { accountId: person.subject }, consent: { grantId } });
      },
      deny: () =>
        this.#resume(interaction, { error: "access_denied", error_description: "The person said no" }),
    };
  }

  async #resume(interaction: Interaction, result: InteractionResults): Promise<Response> {
    interaction.result = result;
    await interaction.persist();
    const { response } = await this.#exchange({
      path: `${OAUTH_PATHS.authorization}/${interaction.uid}`,
      headers: { cookie: `_interaction_resume=${interaction.uid}` },
    });
    return forBrowser(response);
  }

  /** Clients also name us with capitals in the host, with a trailing slash, or without the endpoint's path. */
  #withPlainResource(params: URLSearchParams): URLSearchParams {
    const { settings } = this.parts;
    const ours = (uri: string): boolean =>
      URL.canParse(uri) &&
      [resourceOf(settings), settings.publicUrl].includes(new URL(uri).href.replace(/\/$/, ""));
    if (params.getAll("resource").every(ours)) params.set("resource", resourceOf(settings));
    return params;
  }
}

/** An error that has no registered address to go to comes back as JSON, and is for a page to show. */
async function forBrowser(response: Response): Promise<Response> {
  if (!response.headers.get("content-type")?.includes("json")) return response;
  const body = (await response.json()) as { error: string; error_description: string };
  throw new OAuthError(response.status, body.error, body.error_description);
}
