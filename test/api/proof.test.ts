import assert from "node:assert/strict";
import { test } from "node:test";
import { valuesIn } from "../../src/source/api/proof.ts";

const ANSWER = {
  id: 7,
  subject: "Printer",
  body: "Ask Ben about it",
  author: { login: "ada" },
  project: { id: 3, name: "Office" },
  is_open: 1,
  due: null,
  price: "12.50",
  created_on: "2026-03-01T13:00:00+02:00",
};
const FIELDS = ["title", "author", "assignee", "project", "projectId", "priority", "isOpen", "isFlagged"];

for (const [field, value, isHeld] of [
  ["title", "Printer", true],
  ["author", "ada", true],
  ["project", "Office", true],
  ["projectId", 3, true],
  ["isOpen", true, true],
  ["due", null, true],
  ["price", 12.5, true],
  ["openedAt", "2026-03-01T11:00:00.250Z", true],
  ["openedAt", "2026-03-01T13:00:00.000Z", false],
  ["assignee", "Ben", false],
  ["assignee", "ada", false],
  ["assignee", null, false],
  ["priority", 7, false],
  ["isFlagged", true, false],
]) {
  test(`an answer ${isHeld ? "proves" : "does not prove"} that ${field} is ${value}`, () => {
    assert.equal(valuesIn(ANSWER, FIELDS)(field, value), isHeld);
  });
}
