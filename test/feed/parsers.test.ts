import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { CursorSeal } from "../../src/feed/cursor.ts";
import { fillLink } from "../../src/source/link.ts";
import { secretKey } from "../../src/webhooks/http/signature.ts";

const check = (...parts) => fc.assert(fc.property(...parts), { seed: 1, numRuns: 500 });
const codeUnit = fc.integer({ min: 0, max: 0xffff }).map((code) => String.fromCharCode(code));
const anyText = fc.string({ unit: fc.oneof(codeUnit, fc.constantFrom(..."{}$&/?#%.=+ \n")) });
const spliced = (text, at, junk) => text.slice(0, at % text.length) + junk + text.slice(at % text.length);

const sixBytes = fc.integer({ min: 0, max: 2 ** 48 - 1 });

test("a cursor survives its round trip, and a damaged one never opens as another place", () => {
  const seal = new CursorSeal("abcdefgh", Buffer.alloc(16, 7));
  check(
    sixBytes,
    sixBytes,
    fc.nat(),
    fc.oneof(anyText, fc.stringMatching(/^[\w-]$/)),
    (seq, at, where, junk) => {
      const cursor = seal.close({ seq, at });
      assert.deepEqual(seal.open(cursor), { seq, at });
      const cut = where % cursor.length;
      let opened;
      try {
        opened = seal.open(cursor.slice(0, cut) + junk + cursor.slice(cut + 1));
      } catch (error) {
        return assert.deepEqual(error.data, { field: "cursor" });
      }
      assert.deepEqual(opened, { seq, at });
    },
  );
});

test("a secret is accepted exactly when it is 24 to 64 bytes of clean base64", () => {
  check(fc.uint8Array({ maxLength: 80, size: "max" }), fc.nat(), anyText, (bytes, at, junk) => {
    const key = Buffer.from(bytes);
    const secret = `whsec_${key.toString("base64")}`;
    const expected = key.length >= 24 && key.length <= 64 ? key : undefined;
    assert.deepEqual([secretKey(secret), secretKey(secret.replaceAll("=", ""))], [expected, expected]);
    if (/[^A-Za-z0-9+/=_]/.test(junk)) assert.equal(secretKey(spliced(secret, at, junk)), undefined);
  });
});

test("whatever a row holds stays one value in its link", () => {
  check(anyText, anyText, (a, b) => {
    const url = new URL(fillLink("https://app.example/t/x{a}?q={b}", { a, b }));
    const readable = (text) => Buffer.from(text).toString();
    assert.deepEqual(url.pathname.split("/").map(decodeURIComponent), ["", "t", `x${readable(a)}`]);
    assert.deepEqual([[...url.searchParams], url.hash], [[["q", readable(b)]], ""]);
  });
  assert.equal(fillLink("https://app.example/{a}", { a: null }), undefined);
});
