/** What a failure says → what mends it. URL stands for the key that holds the address. */
const REMEDIES: [RegExp, string][] = [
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
    /TIMEOUT|ETIMEDOUT|UNREACH|no answer in|timed out/i,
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

/** The remedy for a request that got no answer, if its cause is a known one. */
export function connectionRemedy(failure: string, key: string): string | undefined {
  return REMEDIES.find(([cause]) => cause.test(failure))?.[1].replaceAll("URL", key);
}
