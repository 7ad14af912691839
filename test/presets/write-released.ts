// Writes what the released presets stood for: RELEASED=wakeline-0.2.0.cjs node --import tsx test/presets/write-released.ts
import { writeFileSync } from "node:fs";
import { gzipSync } from "node:zlib";
import { knownApp } from "../../src/config/preset.ts";
import { RELEASED_CONFIGS } from "../support/apps/upgrade.ts";
import { tempFolder } from "../support/folder.ts";
import { runCli, writeConfig } from "../support/server.ts";

const configs = {};
for (const preset of ["gitea", "redmine", "wordpress"]) {
  for (const type of knownApp(preset).databases) {
    const cwd = tempFolder();
    const address = type === "sqlite" ? { path: "app.db" } : { url: `${type}://127.0.0.1/app` };
    const presetOptions = preset === "wordpress" ? { tablePrefix: "my_blog_" } : {};
    writeConfig(cwd, {
      preset,
      presetOptions,
      source: { type, ...address, api: { url: "http://127.0.0.1:9" } },
    });
    configs[`${preset} ${type}`] = JSON.parse(
      (await runCli(["config"], { cwd, bin: process.env.RELEASED })).stdout,
    );
  }
}
writeFileSync(RELEASED_CONFIGS, gzipSync(JSON.stringify(configs)));
