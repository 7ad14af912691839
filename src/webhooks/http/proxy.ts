import http, { type ClientRequest } from "node:http";
import https from "node:https";
import { isIP, type Socket } from "node:net";
import { unescape as decode } from "node:querystring";

/**
 * Asks an HTTP proxy for a tunnel to `authority`, such as "agent.example:443". TLS then runs through it from end to
 * end, so the proxy learns the host and the port, and nothing of what is sent.
 */
export function requestTunnel(proxy: string, authority: string): ClientRequest {
  const { origin, protocol, hostname, username, password } = new URL(proxy);
  const credentials = Buffer.from(`${decode(username)}:${decode(password)}`);
  return (protocol === "https:" ? https : http).request(origin, {
    method: "CONNECT",
    path: authority,
    headers: {
      host: authority,
      ...(username && { "proxy-authorization": `Basic ${credentials.toString("base64")}` }),
    },
    // Node would take the name in the proxy's certificate from the Host header.
    servername: isIP(hostname.replace(/^\[|\]$/g, "")) ? "" : hostname,
    agent: false,
  });
}

/** The tunnel, once the proxy has granted it. An error's message never holds the proxy's password. */
export function awaitTunnel(request: ClientRequest, timeoutMs: number): Promise<Socket> {
  const deadline = setTimeout(() => request.destroy(new Error("it did not answer in time")), timeoutMs);
  return new Promise<Socket>((resolve, reject) => {
    // Without its code, or the proxy's timeout or certificate would pass for the receiver's.
    request.on("error", (error) => reject(new Error(error.message)));
    request.on("connect", ({ statusCode = 0 }, socket) => {
      if (statusCode >= 200 && statusCode < 300) return resolve(socket.setNoDelay());
      socket.destroy();
      reject(new Error(`it answered ${statusCode} for ${request.path}`));
    });
    request.end();
  }).finally(() => clearTimeout(deadline));
}
