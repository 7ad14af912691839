// npm run chaos -- [--seed TEXT] [--kills N]. CONTRIBUTING.md says what a run does and checks.
import { parseArgs } from "node:util";
import { countsFor, runChaos } from "./run.ts";

const SHOWN_PER_RULE = 5;

const { values } = parseArgs({
  options: { seed: { type: "string", default: "1" }, kills: { type: "string", default: "200" } },
});
if (!/^\d+$/.test(values.kills)) throw new Error("--kills takes a whole number");

const { findings, tally } = await runChaos({
  seed: values.seed,
  counts: countsFor(Number(values.kills)),
  onFault: (name, number, total) => console.error(`${number}/${total} ${name}`),
});

console.log(`Seed ${values.seed}`);
for (const [what, count] of Object.entries(tally)) console.log(`${String(count).padStart(7)}  ${what}`);
for (const rule of new Set(findings.map((finding) => finding.split(":")[0]))) {
  const ofRule = findings.filter((finding) => finding.startsWith(`${rule}:`));
  console.log(["", ...ofRule.slice(0, SHOWN_PER_RULE), `${ofRule.length} of this kind`].join("\n"));
}
console.log(findings.length === 0 ? "No rule was broken." : `\n${findings.length} findings.`);
process.exitCode = findings.length === 0 ? 0 : 1;
