// How `check`, `why` and the pages word a failure of a receiver or of the app, and what they advise.
import type { EventKind } from "../source/catalog.ts";
import { type Finding, problem } from "./finding.ts";

export const API_URL = "source.api.url";
export const MEND_ROW = "Change the field's type, or convert the column in the query.";
export const SEE_REJECTED = `${MEND_ROW} /admin/rejected shows the row.`;
export const SUBSCRIBE_AGAIN = "Have the client subscribe again.";

/** The reason that is recorded for a failed request to a receiver → that reason in words, and what mends it. */
const RECEIVER_FAILURES: Record<string, [words: string, remedy: string]> = {
  address_refused: [
    "address refused",
    "A callback needs HTTPS and a public address. For a receiver of your own, add its origin to webhooks.trustedOrigins.",
  ],
  challenge_failed: [
    "challenge failed",
    "The receiver must answer the verification request with its challenge.",
  ],
  connection_refused: [
    "no connection could be made",
    "See that the receiver is up, and that this machine can look up its name and reach it, directly or through webhooks.proxy.",
  ],
  timeout: [
    "no answer in time",
    "The receiver must answer within webhooks.timeoutSeconds. A firewall that drops outgoing traffic looks the same.",
  ],
  tls_error: [
    "bad certificate, or TLS failed",
    "See to the receiver's certificate. For a private authority, set NODE_EXTRA_CA_CERTS.",
  ],
  http_4xx: [
    "the receiver answered 4xx",
    "The receiver turns the request away or redirects it. If it rejects the signature, check its secret and this machine's clock.",
  ],
  http_5xx: ["the receiver answered 5xx", "The receiver is failing. Look at its log."],
};

export function failureInWords(reason: string): string {
  return RECEIVER_FAILURES[reason]?.[0] ?? reason.replaceAll("_", " ");
}

export function receiverRemedy(reason: string | null): string {
  return RECEIVER_FAILURES[reason ?? ""]?.[1] ?? "Look at the receiver's log.";
}

/** The error of a request to the app → what mends it. URL stands for the config key that holds the address. */
const APP_FAILURES: [RegExp, string][] = [
  [
    /ECONNREFUSED/,
    "Nothing listens there. Start the app, or correct the port in URL. In a container, 127.0.0.1 is the container itself.",
  ],
  [
    /ENOTFOUND|EAI_AGAIN/,
    "This machine cannot look up that name. Correct the host in URL, or use its address.",
  ],
  [/CERT_HAS_EXPIRED|CERT_NOT_YET_VALID/, "Renew the app's certificate, or set this machine's clock."],
  [/CERT_ALTNAME/, "The certificate is for another name. Put that name in URL."],
  [
    /SELF_SIGNED|UNABLE_TO_/,
    "Node does not trust the app's certificate. Set NODE_EXTRA_CA_CERTS to the file of its authority.",
  ],
  [
    /ERR_SSL_(WRONG_VERSION|PACKET_LENGTH)/,
    "That port does not speak TLS. Begin URL with http://, or correct the port.",
  ],
  [
    /UND_ERR_SOCKET|ECONNRESET|HPE_/,
    "The connection was closed with no HTTP answer. If that port speaks TLS, begin URL with https://.",
  ],
  [/bad port/, "fetch refuses that port, which belongs to another protocol. Serve the app on another."],
  [
    /TIMEOUT|ETIMEDOUT|UNREACH|no answer in|answer in time|timed out/i,
    "See that the app is not overloaded, and that no firewall stands between this machine and URL.",
  ],
  [
    /a redirect to/,
    "Only a read follows a redirect, and only under URL. Set that to where the app is, with no sign-in page in front.",
  ],
  [
    /a cache answers|even to a visitor/,
    "Keep the app's API out of the page cache in front of it, and see that whoami gives a visitor no id.",
  ],
  [
    /not JSON/,
    "URL must be the app's own address, with no sign-in page in front, and the path must be one of its API.",
  ],
  [
    /HTTP 404/,
    "The app has no such path. It is put after URL, so see that no part is missing or there twice, and that the API is switched on.",
  ],
  [
    /HTTP 429|asked for a pause|too busy/,
    "The app limits its rate. Raise that limit, or lower source.api.concurrency.",
  ],
  [/HTTP 5\d\d/, "The app, or a proxy in front of it, is failing. Its own log says why."],
  [/nor refuse their token/, "See that no firewall or page of maintenance answers in the app's place."],
  [/on (this|the) answer/, "Mend the expression, or have the request ask for less."],
];

/** Undefined if the error is not one of the known ones. */
export function appRemedy(error: string, addressKey: string): string | undefined {
  return APP_FAILURES.find(([cause]) => cause.test(error))?.[1].replaceAll("URL", addressKey);
}

export function notAMember(subject: string): Finding {
  const remedy =
    'Give the host\'s own user id, exactly as "member" takes it, and see that the account is active.';
  return problem("member", `The host says that "${subject}" is not a member.`, remedy);
}

/** Wakeline follows the app's permissions, so no remedy ever asks for those to be widened. */
export function followsTheApp({ scope, tool, confirmedBy }: EventKind): string {
  const rules = [
    scope !== "everyone" && "the scope's query",
    confirmedBy && `the request that ${tool} makes`,
  ];
  const doubt = rules.filter(Boolean).join(" or ");
  return `Wakeline sends only what the app lets them see.${doubt && ` If the app does show them this, check ${doubt}.`}`;
}

export function floodRemedy(name: string, flag = ""): string {
  return `"wakeline release ${name}" sends them, and "wakeline discard ${flag}${name}" drops them.`;
}
