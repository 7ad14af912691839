import { existsSync } from "node:fs";
import { homedir, hostname } from "node:os";
import { join } from "node:path";
import {
  auth,
  extractWWWAuthenticateParams,
  type OAuthClientProvider,
  type OAuthDiscoveryState,
} from "@modelcontextprotocol/client";
import { readText } from "../../config/text.ts";
import { MINUTE } from "../../runtime/clock.ts";
import { messageOf, UsageError } from "../../runtime/errors.ts";
import { replaceJsonFile } from "../../runtime/files.ts";
import { digest, randomToken } from "../../runtime/tokens.ts";
import { advise, inert } from "../common/output.ts";
import { awaitRedirect, showInBrowser } from "./browser.ts";
import type { WatchCredential } from "./credential.ts";

const FRESH_MS = 5 * MINUTE;

/** The file's contents. */
interface Saved {
  client?: Awaited<ReturnType<OAuthClientProvider["clientInformation"]>>;
  tokens?: Awaited<ReturnType<OAuthClientProvider["tokens"]>>;
  renewedAt?: number;
  /** From the server's `WWW-Authenticate` header. */
  resourceMetadataUrl?: string;
}

/** Where a sign-in is kept. */
interface Keeper {
  read(): Saved;
  update(changes: Saved): void;
}

/**
 * A person's OAuth sign-in at one endpoint, kept in a private file. Several watches may share the file, and a refresh
 * token is good once, so it is read afresh for every use.
 */
export class SavedSignIn implements WatchCredential, Keeper {
  readonly #file: string;
  #renewing: Promise<void> | undefined;

  constructor(
    private readonly endpoint: string,
    /** False once the sign-in has worked: later the screen may be unattended, and a revocation must end the watch. */
    private mayUseBrowser: boolean,
  ) {
    const folder = join(process.env.XDG_CONFIG_HOME || join(homedir(), ".config"), "wakeline");
    this.#file = join(
      folder,
      `${new URL(endpoint).hostname.replace(/[^\w.-]/g, "")}-${digest(endpoint).slice(0, 8)}.json`,
    );
  }

  current(): string | undefined {
    return this.read().tokens?.access_token;
  }

  async renew(token: string | undefined, refusal: Response): Promise<void> {
    if (token !== this.current()) return;
    const { resourceMetadataUrl } = extractWWWAuthenticateParams(refusal);
    if (!resourceMetadataUrl)
      throw new UsageError("This server has no sign-in. Ask its operator for a key, and set WAKELINE_KEY.");
    this.update({ resourceMetadataUrl: resourceMetadataUrl.href });
    await this.#renewOnce();
  }

  accepted(): void {
    this.mayUseBrowser = false;
  }

  async lend(): Promise<string | undefined> {
    const { tokens, renewedAt = 0 } = this.read();
    if (tokens?.refresh_token && Date.now() - renewedAt > FRESH_MS) await this.#renewOnce();
    return this.current();
  }

  #renewOnce(): Promise<void> {
    this.#renewing ??= this.#renew().finally(() => {
      this.#renewing = undefined;
    });
    return this.#renewing;
  }

  async #renew(): Promise<void> {
    if (this.read().tokens?.refresh_token) {
      if ((await this.#auth(oauthClient(this, "http://127.0.0.1/callback"))) === "AUTHORIZED") return;
      // The SDK deletes tokens that the server has refused. If they are still here, it could not reach the server.
      if (this.read().tokens) throw new Error("the sign-in could not be renewed");
    }
    if (!this.mayUseBrowser) {
      const cause = this.read().client ? "The sign-in has ended" : "Nobody is signed in";
      throw new UsageError(`${cause}. Run wakeline watch at a terminal to sign in, or set WAKELINE_KEY.`);
    }
    await this.#throughBrowser().catch((error) => {
      throw new UsageError(inert(`Signing in failed: ${messageOf(error)}`));
    });
    advise(`Signed in. The tokens are in ${this.#file}`);
  }

  async #throughBrowser(): Promise<void> {
    // It registers anew, since only the browser would be told that the server has forgotten an old registration.
    // Another watch may be signing in too, so the file gets a registration only together with its tokens.
    const draft: Saved = {};
    const inMemory: Keeper = { read: () => draft, update: (changes) => Object.assign(draft, changes) };
    const state = randomToken();
    await awaitRedirect(state, async (redirectUrl, redirected) => {
      const provider = {
        ...oauthClient(inMemory, redirectUrl),
        state: () => state,
        redirectToAuthorization: showInBrowser,
      };
      await this.#auth(provider);
      const answer = await redirected;
      const authorizationCode = answer.get("code");
      if (!authorizationCode)
        throw new Error(answer.get("error_description") ?? answer.get("error") ?? "no code");
      await this.#auth(provider, { authorizationCode, iss: answer.get("iss") ?? undefined });
      this.update(draft);
    });
  }

  #auth(provider: OAuthClientProvider, answer = {}): ReturnType<typeof auth> {
    const { resourceMetadataUrl } = this.read();
    return auth(provider, {
      serverUrl: this.endpoint,
      resourceMetadataUrl: resourceMetadataUrl === undefined ? undefined : new URL(resourceMetadataUrl),
      ...answer,
    });
  }

  read(): Saved {
    try {
      return existsSync(this.#file) ? JSON.parse(readText(this.#file)) : {};
    } catch {
      // The parser's message would quote a token.
      throw new UsageError(`${this.#file} cannot be read. Delete it, and sign in again.`);
    }
  }

  update(changes: Saved): void {
    replaceJsonFile(this.#file, { ...this.read(), ...changes });
  }
}

/** This program as an OAuth client, in the shape that the SDK takes. */
function oauthClient(keeper: Keeper, redirectUrl: string): OAuthClientProvider {
  const attempt: { verifier: string; discovered?: OAuthDiscoveryState } = { verifier: "" };
  return {
    sdkLogger: { warn: () => {} },
    redirectUrl,
    clientMetadata: {
      client_name: `wakeline watch on ${hostname()}`,
      redirect_uris: [redirectUrl],
      grant_types: ["authorization_code", "refresh_token"],
      token_endpoint_auth_method: "none",
    },
    clientInformation: () => keeper.read().client,
    saveClientInformation: (client) => keeper.update({ client }),
    tokens: () => keeper.read().tokens,
    saveTokens: (tokens) => keeper.update({ tokens, renewedAt: Date.now() }),
    invalidateCredentials: () => keeper.update({ tokens: undefined }),
    redirectToAuthorization: () => {},
    codeVerifier: () => attempt.verifier,
    saveCodeVerifier: (verifier) => void Object.assign(attempt, { verifier }),
    discoveryState: () => attempt.discovered,
    saveDiscoveryState: (discovered) => void Object.assign(attempt, { discovered }),
  };
}
