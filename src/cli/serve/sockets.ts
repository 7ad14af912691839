import { IncomingMessage, type RequestListener, type Server, type ServerResponse } from "node:http";
import type { Socket } from "node:net";
import { SECOND } from "../../runtime/clock.ts";

const MAX_SOCKETS = 2048;
const MAX_PIPELINED = 16;
/** Node looks twice before it calls a write stalled, so a reader gets up to twice this. */
const STALLED_MS = 15 * SECOND;
const MIN_PIECE_BYTES = 1024;

/** Joins a body that arrives in tiny pieces. Whoever reads it would spend hundreds of bytes on each one. */
export class GatheringRequest extends IncomingMessage {
  #gathered = "";

  override push(piece: Buffer | null): boolean {
    const isTiny = piece !== null && piece.length < MIN_PIECE_BYTES;
    if (isTiny) this.#gathered += piece.toString("latin1");
    if (isTiny && this.#gathered.length < MIN_PIECE_BYTES) return true;
    const hasRoom = this.#gathered === "" || super.push(this.#gathered, "latin1");
    this.#gathered = "";
    return isTiny ? hasRoom : super.push(piece);
  }
}

interface Exchange {
  request: IncomingMessage;
  response: ServerResponse;
}

/** Serves requests on a bounded number of sockets, which nobody can keep from others by holding them open. */
export function serveOnBoundedSockets(http: Server, handle: RequestListener): void {
  // In order of last use, each with its unanswered requests.
  const sockets = new Map<Socket, Exchange[]>();

  function makeRoom(): void {
    for (const [socket, [current]] of sockets) {
      const isBeingServed = current?.request.complete && !current.response.writableEnded;
      if (isBeingServed) continue;
      sockets.delete(socket);
      socket.destroy();
      return;
    }
  }

  http.timeout = STALLED_MS;
  http.on("connection", (socket) => {
    sockets.set(socket, []);
    socket.on("close", () => sockets.delete(socket));
    if (sockets.size > MAX_SOCKETS) makeRoom();
  });

  http.on("request", (request, response) => {
    const { socket } = request;
    const exchanges = sockets.get(socket) ?? [];
    if (exchanges.push({ request, response }) > MAX_PIPELINED) return void socket.destroy();
    if (sockets.delete(socket)) sockets.set(socket, exchanges);
    response.on("finish", () => exchanges.shift());
    // Silence alone is no fault: a stream may be quiet, and a tool may wait.
    response.on("timeout", () => socket.writableLength > 0 && socket.destroy());
    // A pipelined request waits for its socket. Without one it would never hear that its client has gone.
    if (response.socket) handle(request, response);
    else response.once("socket", () => queueMicrotask(() => handle(request, response)));
  });
}
