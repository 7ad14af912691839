// Preloaded into the server under test. It steps the wall clock on request, and stamps what leaves with the time
// at which it left, so that the model never blames the server for a slow network or a slow observer.
const { subscribe } = require("node:diagnostics_channel");
const { ServerResponse } = require("node:http");
const { isMainThread } = require("node:worker_threads");

const SECOND_IN_TICKS = 50;
const TICK_MS = 20;

const now = () => Number(process.hrtime.bigint()) / 1e6;

function shiftClock() {
  let shift = Number(process.env.CHAOS_CLOCK_SHIFT);
  const realNow = Date.now;
  Date.now = () => realNow() + shift;
  globalThis.Date = new Proxy(Date, {
    construct: (RealDate, given, target) =>
      Reflect.construct(RealDate, given.length > 0 ? given : [Date.now()], target),
  });
  process.on("message", (ms) => {
    shift = ms;
  });
  process.on("disconnect", () => process.exit(1));
  process.channel.unref();
}

function stampWhatLeaves() {
  // A second is counted in timer ticks, so time in which the process could not run is not held against it.
  const ticks = [now()];
  setInterval(() => ticks.push(now()) > SECOND_IN_TICKS && ticks.shift(), TICK_MS).unref();
  const stamp = () => JSON.stringify({ since: ticks[0], at: now(), run: process.pid });

  subscribe("undici:request:create", ({ request }) => request.addHeader("x-chaos-stamp", stamp()));
  const { write, writeHead } = ServerResponse.prototype;
  ServerResponse.prototype.writeHead = function (...given) {
    return writeHead.apply(this.setHeader("x-chaos-stamp", stamp()), given);
  };
  ServerResponse.prototype.write = function (chunk, ...rest) {
    const text = Buffer.from(chunk).toString();
    const stamped = text.startsWith("data: ") ? text.replace(/^data: /gm, `id: ${stamp()}\ndata: `) : chunk;
    return write.call(this, stamped, ...rest);
  };
}

if (isMainThread) {
  shiftClock();
  stampWhatLeaves();
}
