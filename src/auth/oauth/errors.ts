/** An answer in OAuth's words. The message is its `error_description`. */
export class OAuthError extends Error {
  override name = "OAuthError";

  constructor(
    readonly status: number,
    readonly code: string,
    description: string,
    options?: ErrorOptions,
  ) {
    super(description, options);
  }

  toResponse(): Response {
    const retryable = this.status === 429 || this.status === 503;
    return Response.json(
      { error: this.code, error_description: this.message },
      {
        status: this.status,
        headers: { "cache-control": "no-store", ...(retryable && { "retry-after": "10" }) },
      },
    );
  }
}

/** Clients throw their tokens away on most errors. This one tells them to try again. */
export function unavailable(description: string, cause?: unknown): OAuthError {
  return new OAuthError(503, "temporarily_unavailable", description, { cause });
}
