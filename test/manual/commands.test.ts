import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { Command } from "commander";
import { tempFolder } from "../support/folder.ts";
import { freePort } from "../support/programs.ts";
import { BIN, runCli, writeConfig } from "../support/server.ts";
import { until } from "../support/wait.ts";

const pages = ["README.md", "CHANGELOG.md", "CONTRIBUTING.md"].concat(
  ["docs", "examples"].flatMap((folder) =>
    readdirSync(folder, { recursive: true })
      .filter((file) => file.endsWith(".md"))
      .map((file) => join(folder, file)),
  ),
);
const read = (page) => readFileSync(page, "utf8");

test("every link leads to a file, and to a heading that is there", () => {
  const anchorsOf = (page) =>
    Array.from(read(page).matchAll(/^#+ (.*)/gm), ([, title]) =>
      title
        .toLowerCase()
        .replace(/[^\w -]/g, "")
        .replaceAll(" ", "-"),
    );
  const dead = pages.flatMap((page) =>
    Array.from(read(page).matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]+))?\)/g))
      .filter(([, path, anchor]) => {
        const target = path ? join(dirname(page), path) : page;
        return !existsSync(target) || (anchor && !anchorsOf(target).includes(anchor));
      })
      .map(([link]) => `${page}: ${link}`),
  );
  assert.deepEqual(dead, []);
});

/** The command line's whole tree, caught before it runs, so that each help text does not take a process. */
async function loadProgram(t): Promise<Command> {
  const parse = t.mock.method(Command.prototype, "parseAsync", async () => {});
  await import("../../src/cli/main.ts");
  return until(() => parse.mock.calls[0]?.this.configureOutput({ getOutHelpWidth: () => 80 }));
}

test("every command and flag that the manual names exists", async (t) => {
  const flagsOf = new Map();
  for (const page of pages) {
    const calls = /(?:^ *|`|\$\(|\| )wakeline ((?:keys |accounts |approvals )?[a-z]+)\b([^`'|#)\n]*)/gm;
    for (const [, command, rest] of read(page).matchAll(calls))
      flagsOf.set(command, [...(flagsOf.get(command) ?? []), ...(rest.match(/--[a-z-]+/g) ?? [])]);
  }
  assert.ok(flagsOf.size > 10);
  const program = await loadProgram(t);
  assert.equal(
    (await runCli(["--help"])).stdout,
    program.helpInformation(),
    "the built file has these commands",
  );
  const find = (parent, word) => parent?.commands.find((child) => child.name() === word);
  for (const [command, flags] of flagsOf) {
    const help = command.split(" ").reduce(find, program)?.helpInformation() ?? "";
    assert.ok(help.startsWith(`Usage: wakeline ${command} `), `there is no "wakeline ${command}"`);
    for (const flag of flags)
      assert.match(help, new RegExp(`${flag}\\b`), `wakeline ${command} has no ${flag}`);
  }
});

test("the walk through the sample app works as it is typed, but for its ports", async (t) => {
  const section = read("docs/first-event.md").split("## On the sample app")[1].split("\n## ")[0];
  const [sample, serve, watch, reply] = Array.from(
    section.matchAll(/```sh\n(.*?)```/gs),
    ([, block]) => block,
  );
  const [home, appPort, port] = [tempFolder(), await freePort(), await freePort()];
  const folder = join(home, "try-wakeline");
  writeFileSync(join(home, "wakeline"), `#!/bin/sh\nexec "${process.execPath}" "${BIN}" "$@"`, {
    mode: 0o755,
  });

  function terminal(cwd) {
    const env = { ...process.env, HOME: home, PATH: `${home}:${process.env.PATH}` };
    const shell = spawn("bash", ["-e"], { cwd, env, detached: true });
    t.after(() => process.kill(-shell.pid, "SIGKILL"));
    let output = "";
    for (const stream of [shell.stdout, shell.stderr]) {
      stream.on("data", (chunk) => {
        output += chunk;
      });
    }
    return {
      type: (lines) => shell.stdin.write(`${lines}\n`),
      shows: (pattern) => until(() => pattern.exec(output), `${pattern} is printed`, 60_000),
    };
  }

  const first = terminal(home);
  first.type(sample.replace("wakeline sample", `$& --port ${appPort}`));
  const [, token] = await first.shows(/Ada, has the token (\S+)\n/);
  writeConfig(folder, { ...JSON.parse(read(join(folder, "config.json"))), listen: { port } });

  const second = terminal(folder);
  second.type(serve.replace("ADAS_TOKEN", token));
  await second.shows(/"ready"/);

  const third = terminal(folder);
  const [watching, opening] = watch.split(/(?<=&\n)/);
  third.type(watching);
  await third.shows(/Watching/);
  third.type(opening);
  await third.shows(/"ticketId":4,"title":"The printer is on fire"/);
  third.type(reply.replace("8787", port));
  await first.shows(/Ada replied to ticket 4: On my way/);
});
