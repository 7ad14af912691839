// One file, so that each server is started once.
import { describe } from "node:test";
import { appendSuite } from "../detect/suite-append.ts";
import { diffSuite } from "../detect/suite-diff.ts";
import { eachDatabase } from "../support/databases.ts";
import { sourceSuite } from "./suite-source.ts";

eachDatabase((engine) => {
  describe("source", () => sourceSuite(engine));
  describe("append", () => appendSuite(engine));
  describe("diff", () => diffSuite(engine));
});
