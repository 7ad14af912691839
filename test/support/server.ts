import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { tempFolder } from "./folder.ts";
import { until } from "./wait.ts";

/** The built file, which is what end-to-end tests run. */
export const BIN = resolve(process.env.WAKELINE_BIN ?? "dist/wakeline.cjs");

/** Where the machine names extra certificates, Node reads all its roots at every start. No test needs them. */
export const envWith = (env = {}) => ({ ...process.env, NODE_EXTRA_CA_CERTS: undefined, ...env });

/** Runs a command to its end. It never rejects: look at `code`. */
export function runCli(args: string[], { cwd = tempFolder(), env = {}, input = "", bin = BIN } = {}) {
  return new Promise<{ code: number; stdout: string; stderr: string }>((done) => {
    const options = { cwd, env: envWith(env), timeout: 120_000 };
    execFile(process.execPath, [bin, ...args], options, (error, stdout, stderr) =>
      done({ code: error ? Number(error.code ?? 1) : 0, stdout, stderr }),
    ).stdin.end(input);
  });
}

export function writeConfig(folder: string, config: object): void {
  writeFileSync(join(folder, "config.json"), JSON.stringify(config, null, 2));
}

/**
 * Runs `wakeline serve` in a folder that holds config.json, on a free port unless one is given, and waits until
 * it is healthy. It is killed when test `t` ends.
 */
export async function startServer(
  t,
  folder: string,
  { env = {}, port = 0, args = [] as string[], bin = BIN } = {},
) {
  const child = spawn(process.execPath, [bin, "serve", "--port", String(port), ...args], {
    cwd: folder,
    env: envWith(env),
    stdio: ["ignore", "ignore", "pipe"],
  });
  const exited = once(child, "close");
  let log = "";
  child.stderr.on("data", (chunk) => {
    log += chunk;
  });
  const stop = async (signal: NodeJS.Signals = "SIGTERM") => {
    child.kill(signal);
    return (await exited)[0];
  };
  t.after(() => stop("SIGKILL"));

  await until(() => log.includes('"msg":"ready"') || child.exitCode !== null, "the server starts", 120_000);
  if (child.exitCode !== null) throw new Error(`The server did not start:\n${log}`);
  const { url, endpoint } = JSON.parse(log.split("\n").find((line) => line.includes('"msg":"listening"')));

  const cli = (...words: string[]) => runCli([...words, ...args], { cwd: folder, env });
  return {
    url,
    /** The MCP endpoint under `publicUrl`. */
    endpoint,
    port: Number(new URL(url).port),
    pid: child.pid,
    log: () => log,
    /** Resolves to the exit code. */
    stop,
    cli,
    /** `await server.key("--subject", "1")` */
    async key(...flags: string[]) {
      const { code, stdout, stderr } = await cli("keys", "create", ...flags);
      if (code !== 0) throw new Error(stderr);
      return stdout.trim();
    },
  };
}
