import assert from "node:assert/strict";
import { chownSync, readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { TokenCipher } from "../../src/auth/accounts/token-cipher.ts";
import { openStore, STORE_FILE } from "../../src/store/open.ts";
import { tempFolder } from "../support/folder.ts";

function withVariable(dataDir) {
  process.env.WAKELINE_TOKEN_KEY = "k".repeat(32);
  const cipher = new TokenCipher(dataDir);
  delete process.env.WAKELINE_TOKEN_KEY;
  return cipher;
}

test("a server with WAKELINE_TOKEN_KEY seals under it, and also opens what a command without it has sealed", () => {
  const dataDir = tempFolder();
  const [server, command] = [withVariable(dataDir), new TokenCipher(dataDir)];
  assert.equal(server.open("1", server.seal("1", "hers")), "hers");
  assert.deepEqual(readdirSync(dataDir), []);

  const his = command.seal("2", "his");
  assert.deepEqual([server.open("2", his), server.open("1", his)], ["his", undefined]);
  assert.equal(command.open("1", server.seal("1", "hers")), undefined);
});

test("a key file that root makes belongs to whoever owns the store", {
  skip: process.getuid?.() !== 0 && "needs root",
}, () => {
  const dataDir = tempFolder();
  openStore(dataDir).close();
  chownSync(join(dataDir, STORE_FILE), 1234, 1234);
  new TokenCipher(dataDir).seal("1", "hers");
  assert.equal(statSync(join(dataDir, "wakeline.key")).uid, 1234);
});
