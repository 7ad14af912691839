import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { BadArgument, fillBody, fillPath } from "../../src/source/api/template.ts";

const issues = {
  get: "/repos/{repository}/issues/{name}.json?q={text}&state=open",
  spellings: { repository: { segments: 2 } },
};

test("arguments are escaped, put in once, and left out of the query when absent", () => {
  assert.equal(
    fillPath(issues, { repository: "a b/c", name: "{text}?#", text: "x&y=/z" }),
    "/repos/a%20b/c/issues/%7Btext%7D%3F%23.json?q=x%26y%3D%2Fz&state=open",
  );
  assert.equal(fillPath(issues, { repository: "a/b", name: 7 }), "/repos/a/b/issues/7.json?state=open");
});

test("no argument leaves its segment, also in a query value that the app routes by", () => {
  for (const repository of [
    "a",
    "a/b/c",
    "a/..",
    "../a",
    "a/.",
    "a/",
    "a/..;x",
    "a/b\\c",
    "a/%2e%2E",
    "a/b%2Fc",
    "a/\n",
  ])
    assert.throws(() => fillPath(issues, { repository, name: "x" }), BadArgument, repository);
  const routed = { get: "/?rest_route=/posts/{id}" };
  assert.throws(() => fillPath(routed, { id: "1/revisions" }), BadArgument);
  assert.equal(fillPath(routed, { id: "1&_method=DELETE" }), "/?rest_route=/posts/1%26_method%3DDELETE");
});

test("whatever is accepted comes back from the parsed URL as it was given", () => {
  const text = fc.oneof(fc.string(), fc.string({ unit: fc.constantFrom(..."./%2eEf\\?#;{}a") }));
  const property = fc.property(text, text, (name, query) => {
    let url: URL;
    try {
      url = new URL(fillPath({ get: "/a/{name}/b?q={query}" }, { name, query }), "http://app");
    } catch (error) {
      return void assert.ok(error instanceof BadArgument);
    }
    assert.deepEqual(url.pathname.split("/").map(decodeURIComponent), ["", "a", name, "b"]);
    assert.deepEqual([...url.searchParams], [["q", query]]);
  });
  fc.assert(property, { seed: 1, numRuns: 2000 });
});

test("a body keeps each argument's type, and drops what is absent", () => {
  const body = {
    a: "{n}",
    b: ["{flag}", "{gone}", 1],
    c: "No. {n}: {text}",
    d: "{gone}",
    e: "x {gone}",
    f: null,
  };
  assert.deepEqual(JSON.parse(JSON.stringify(fillBody(body, { n: 4, flag: false, text: '"}, {n} $&' }))), {
    a: 4,
    b: [false, 1],
    c: 'No. 4: "}, {n} $&',
    f: null,
  });
});

test("an argument chooses the path, and the first stands in for an absent one", () => {
  const path = { kind: { plain: "/comments/{id}", line: "/reviews/{review}/comments" } };
  const fill = (args) => fillPath({ get: path }, args);
  assert.equal(fill({ id: 1 }), "/comments/1");
  assert.equal(fill({ kind: "line", review: 2 }), "/reviews/2/comments");
  assert.throws(() => fill({ kind: "line" }), /review: is needed/);
  assert.throws(() => fill({ kind: "constructor" }), /kind: must be one of plain, line/);
});
