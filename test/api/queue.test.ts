import assert from "node:assert/strict";
import { test } from "node:test";
import { setImmediate as nextTurn } from "node:timers/promises";
import { RequestQueue } from "../../src/source/api/queue.ts";

/** Requests that end when the test says so. */
function manual(queue) {
  const running = [];
  const ask = (person, rank = "background") =>
    queue.run({ person, rank }, () => new Promise((end) => running.push({ person, end })), Boolean);
  const finish = async (isOverloaded = false) => {
    running.shift().end(isOverloaded);
    await nextTurn();
  };
  return { ask, finish, people: () => running.map(({ person }) => person) };
}

test("one person's many requests leave a place for others, who then take turns with them", async () => {
  const { ask, finish, people } = manual(new RequestQueue(4));
  for (let i = 0; i < 20; i++) ask("ada");
  await nextTurn();
  assert.deepEqual(people(), ["ada", "ada", "ada"]);
  for (const person of ["bob", "bob", "cy", "cy"]) ask(person);
  await nextTurn();
  for (let i = 0; i < 3; i++) await finish();
  assert.deepEqual(people().sort(), ["ada", "bob", "bob", "cy"]);
  while (people().length > 0) await finish();
});

test("fewer go at once while the app is overloaded, and more again when it recovers", async () => {
  const { ask, finish, people } = manual(new RequestQueue(8));
  for (let i = 0; i < 80; i++) ask(`person ${i}`);
  await nextTurn();
  await finish();
  assert.equal(people().length, 8);
  for (let i = 0; i < 12; i++) await finish(true);
  assert.equal(people().length, 2);
  for (let i = 0; i < 30; i++) await finish();
  assert.equal(people().length, 8);
  while (people().length > 0) await finish();
});

test("a call goes before the questions that wait, whoever's they are", async () => {
  const { ask, finish, people } = manual(new RequestQueue(2));
  for (const person of ["ada", "bob", "cy", "di"]) ask(person);
  ask("confirming", "soon");
  ask("agent", "call");
  await nextTurn();
  await finish();
  await finish();
  assert.deepEqual(people(), ["agent", "confirming"]);
});

test("confirmations and first questions take turns, so neither can keep the other waiting", async () => {
  const { ask, finish, people } = manual(new RequestQueue(1));
  for (let i = 0; i < 4; i++) ask("confirming", "soon");
  for (let i = 0; i < 2; i++) ask("first");
  await nextTurn();
  const order = [];
  for (; people().length > 0; await finish()) order.push(...people());
  assert.deepEqual(order, ["confirming", "first", "confirming", "first", "confirming", "confirming"]);
});

test("while questions hang in every place, two people's calls get a spare one each, and no more", async (t) => {
  t.mock.timers.enable({ apis: ["setTimeout"] });
  const { ask, finish, people } = manual(new RequestQueue(4));
  for (const person of ["ada", "ada", "ada", "bob", "cy"]) ask(person);
  for (const person of ["ada", "ada", "di", "ed"]) ask(person, "call");
  await nextTurn();
  assert.deepEqual(people(), ["ada", "ada", "ada", "bob"]);
  t.mock.timers.tick(250);
  await nextTurn();
  assert.deepEqual(people().slice(4), ["ada", "di"]);
  await finish();
  assert.equal(people().length, 5, "nothing begins until the usual number are under way");
  while (people().length > 0) await finish();
});
