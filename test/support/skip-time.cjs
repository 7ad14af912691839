// Loaded into a command, so that a test need not wait out its pauses. Each line on standard input is a number of
// milliseconds that pass at once. Timers under half a second are left alone.
const { createInterface } = require("node:readline");
const promises = require("node:timers/promises");

const real = { setTimeout, clearTimeout, now: performance.now.bind(performance) };
const pending = new Map();
let skippedMs = 0;

performance.now = () => real.now() + skippedMs;

globalThis.setTimeout = (task, ms, ...args) => {
  const run = () => {
    clearTimeout(timer);
    task(...args);
  };
  const timer = real.setTimeout(ms >= 500 ? run : task, ms, ...args);
  if (ms >= 500) pending.set(timer, { run, at: performance.now() + ms });
  return timer;
};

globalThis.clearTimeout = (timer) => {
  pending.delete(timer);
  real.clearTimeout(timer);
};

promises.setTimeout = (ms, value) => new Promise((resolve) => setTimeout(resolve, ms, value));

createInterface({ input: process.stdin }).on("line", (ms) => {
  skippedMs += Number(ms);
  for (const { run, at } of pending.values()) if (at <= performance.now()) run();
});
process.stdin.unref();
