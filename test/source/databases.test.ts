// One file, so that each server is started once.
import { describe } from "node:test";
import { appendSuite } from "../detect/suite-append.ts";
import { comparisonSuite } from "../detect/suite-comparison.ts";
import { diffSuite } from "../detect/suite-diff.ts";
import { modelSuite } from "../detect/suite-model.ts";
import { upgradeSuite } from "../detect/suite-upgrade.ts";
import { upheavalSuite } from "../detect/suite-upheaval.ts";
import { eachDatabase } from "../support/databases.ts";
import { sourceSuite } from "./suite-source.ts";

eachDatabase((engine) => {
  describe("source", () => sourceSuite(engine));
  describe("append", () => appendSuite(engine));
  describe("diff", () => diffSuite(engine));
  describe("comparison", () => comparisonSuite(engine));
  describe("upheaval", () => upheavalSuite(engine));
  describe("upgrade", () => upgradeSuite(engine));
  describe("model", () => modelSuite(engine));
});
