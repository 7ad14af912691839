import http from "node:http";
import https from "node:https";
import { isIP, type Socket } from "node:net";
import { unescape as decode } from "node:querystring";

/**
 * Asks an HTTP proxy for a tunnel to `authority`, such as "agent.example:443". TLS then runs through it from end to
 * end, so the proxy learns the host and the port, and nothing of what is sent.
 */
export function openTunnel(proxy: string, authority: string, signal: AbortSignal): Promise<Socket> {
  const { origin, protocol, hostname, username, password } = new URL(proxy);
  const credentials = Buffer.from(`${decode(username)}:${decode(password)}`);
  const request = (protocol === "https:" ? https : http).request(origin, {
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
  const giveUp = (): void => void request.destroy(signal.reason);
  signal.addEventListener("abort", giveUp);
  return new Promise<Socket>((resolve, reject) => {
    request.on("error", (error) => reject(new ProxyFailed(error.message)));
    request.on("connect", ({ statusCode = 0 }, socket) => {
      if (statusCode >= 200 && statusCode < 300) return resolve(socket.setNoDelay());
      socket.destroy();
      reject(new ProxyFailed(`it answered ${statusCode} for ${authority}`));
    });
    request.end();
  }).finally(() => signal.removeEventListener("abort", giveUp));
}

/** The proxy could not be reached, or gave no tunnel. The message never holds its password. */
export class ProxyFailed extends Error {
  override name = "ProxyFailed";
}
