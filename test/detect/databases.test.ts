// One file, so that each server is started once.
import { describe } from "node:test";
import { eachDatabase } from "../support/databases.ts";
import { appendSuite } from "./suite-append.ts";
import { comparisonSuite } from "./suite-comparison.ts";
import { diffSuite } from "./suite-diff.ts";
import { upgradeSuite } from "./suite-upgrade.ts";
import { upheavalSuite } from "./suite-upheaval.ts";

eachDatabase((engine) => {
  describe("append", () => appendSuite(engine));
  describe("diff", () => diffSuite(engine));
  describe("comparison", () => comparisonSuite(engine));
  describe("upheaval", () => upheavalSuite(engine));
  describe("upgrade", () => upgradeSuite(engine));
});
