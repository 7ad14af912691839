import assert from "node:assert/strict";
import { execFile, execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";
import { openHost } from "../../src/source/sql/host.ts";
import { readUrl } from "../../src/source/sql/url/read.ts";
import { eachDatabase, MYSQLD } from "../support/databases.ts";
import { tempFolder } from "../support/folder.ts";
import { until } from "../support/wait.ts";

const read = (url) => readUrl({ type: url.startsWith("p") ? "postgres" : "mysql", url });

test("a URL's parts are read as its clients write them", () => {
  for (const [url, expected] of [
    ["postgresql://a%40b:p%23w@[::1]:6432/my%20app", ["::1", 6432, "a@b", "p#w", "my app"]],
    ["postgres://me@/app?host=/run/postgresql", ["/run/postgresql", undefined, "me", undefined, "app"]],
    [
      "postgresql+psycopg2://me:5%z@w:x@db/app?serverVersion=16&charset=utf8",
      ["db", undefined, "me", "5%z@w:x", "app"],
    ],
    ["mysql2://me:pw@db/app?pool=5&encoding=utf8mb4&reconnect=true", ["db", undefined, "me", "pw", "app"]],
  ])
    assert.deepEqual(Object.values(read(url).endpoint), expected);
});

test("what cannot be honoured is refused by name, and no part of a password is repeated", () => {
  for (const [url, expected] of [
    ["postgres://me:hush#hush@db/app", /# as %23/],
    ["postgres://me:123#hush@db/app", /# as %23/],
    ["mysql://me:123/hush@db/app", /\/ as %2F/],
    ["mysql://me:123?hush=hush@db/app", /\? as %3F/],
    ["postgres://me:hush@one,two/app", /one host/],
    ["postgres://me:hush@db/app?service=hush&pool=5", /cannot honour service;/],
    ["postgres://db/app?sslmode=hush", /sslmode must be one of/],
    ["postgres://db/app?gssencmode=require", /gssencmode/],
    ["mysql://db/app?ssl={hush", /ssl must be/],
    ["mysql://db/app?decimalNumbers=true", /decimalNumbers/],
    ["mysql://db/app?sslaccept=strict&ssl-mode=DISABLED", /also turns TLS off/],
    ["mysql://db/app?loc=Local", /source\.timeZone/],
  ])
    assert.throws(
      () => read(url),
      ({ message }) => expected.test(message) && !message.includes("hush"),
      url,
    );
});

async function ask(type, url, query) {
  const host = openHost({ type, url });
  try {
    return Object.values((await host.query(query))[0])[0];
  } finally {
    await host.close();
  }
}

/** "tls", "clear", or why there was no connection. */
function transport(type, url) {
  const query =
    type === "postgres"
      ? "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"
      : "SHOW SESSION STATUS LIKE 'Ssl_cipher'";
  const host = openHost({ type, url });
  return host
    .query(query)
    .then(
      ([row]) => (Object.values(row).at(-1) ? "tls" : "clear"),
      ({ message }) => message,
    )
    .finally(() => host.close());
}

function selfSigned(names) {
  const folder = tempFolder();
  const [cert, key] = [join(folder, "cert.pem"), join(folder, "key.pem")];
  const request = "req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=test".split(" ");
  execFileSync("openssl", [...request, "-addext", `subjectAltName=${names}`, "-out", cert, "-keyout", key], {
    stdio: "ignore",
  });
  return { cert, key };
}

async function askForPasswords(db) {
  const [{ hba_file }] = await db.exec("SHOW hba_file");
  writeFileSync(hba_file, "host all root all trust\nhost all reader all scram-sha-256\n");
  await db.exec("SELECT pg_reload_conf()");
  const withoutPassword = db.address.url.replace(/:[^:]+@/, "@");
  await until(async () => !/^(tls|clear)$/.test(await transport("postgres", withoutPassword)));
  return withoutPassword;
}

const SERVERS = ["postgres", "mysql"];
const SCHEMA = "CREATE TABLE notes (title VARCHAR(20)); INSERT INTO notes VALUES ('😀')";
const [byAddress, byName] = [selfSigned("IP:127.0.0.1"), selfSigned("DNS:localhost")];

eachDatabase(({ type, create }) => {
  test("a URL that demands TLS never connects without", async (t) => {
    const { url } = (await create(t, SCHEMA)).address;
    const demands = [
      "sslmode=require",
      "sslaccept=strict",
      "ssl=true",
      ...(type === "mysql" ? ["ssl-mode=REQUIRED", "tls=true"] : []),
    ];
    for (const demand of MYSQLD && type === "mysql" ? [] : demands)
      assert.match(await transport(type, `${url}?${demand}`), /does not support/, demand);
    assert.match(await transport(type, `${url}?sslmode=prefer`), /^(clear|tls)$/);
  });

  test("text is read whole, whatever character set the app asks for", async (t) => {
    const { url } = (await create(t, SCHEMA)).address;
    assert.equal(await ask(type, `${url}?charset=utf8&serverVersion=1`, "SELECT title FROM notes"), "😀");
  });

  if (type === "mysql") {
    test("a socket is used in place of the host", async (t) => {
      const db = await create(t, SCHEMA);
      const [{ path }] = await db.exec("SELECT @@socket AS path");
      const url = `${db.ownerAddress.url.replace(/127.*\//, "localhost/")}?socket=(${path})`;
      assert.equal(await ask(type, url, "SELECT title FROM notes"), "😀");
      assert.equal(await transport(type, url), "clear");
    });

    test("a server without TLS is asked for it once, also while the password is wrong", {
      skip: MYSQLD && "MySQL's own server has TLS",
    }, async (t) => {
      const db = await create(t, SCHEMA);
      const connections = async () =>
        Number((await db.exec("SHOW GLOBAL STATUS LIKE 'Connections'"))[0].Value);
      const before = await connections();
      const host = openHost({ type, url: db.address.url.replace(/:[^:]+@/, ":wrong@") });
      t.after(() => host.close());
      for (let tries = 0; tries < 5; tries++) await assert.rejects(host.query("SELECT 1"), /Access denied/);
      assert.equal((await connections()) - before, 6);
    });

    const needsMysql = { skip: !MYSQLD && "needs MySQL's own server in MYSQLD_BIN" };

    test("a plain URL signs in from elsewhere after MySQL's restart", needsMysql, async (t) => {
      const db = await create(t, SCHEMA);
      // This is loopback too, but Wakeline does not know it for that.
      const url = db.address.url.replace("127.0.0.1", "127.1");
      // As a restart does, this empties the cache that lets an account in without TLS.
      await db.exec("FLUSH PRIVILEGES");
      assert.match(await transport(type, `${url}?ssl-mode=DISABLED`), /allowPublicKeyRetrieval/);
      assert.equal(await transport(type, url), "tls");
    });

    test("MySQL's own certificate is verified as the error says", needsMysql, async (t) => {
      const db = await create(t, SCHEMA);
      const [{ folder }] = await db.exec("SELECT @@datadir AS folder");
      const authority = `ssl-ca=${join(folder, "ca.pem")}`;
      for (const [parameters, expected] of [
        ["ssl-mode=VERIFY_IDENTITY", /self.signed.*ssl-mode=VERIFY_CA&ssl-ca=/],
        [`ssl-mode=VERIFY_IDENTITY&${authority}`, /does not match.*ssl-mode=VERIFY_CA&ssl-ca=/],
        [`ssl-mode=VERIFY_CA&${authority}`, /^tls$/],
      ])
        assert.match(await transport(type, `${db.address.url}?${parameters}`), expected, parameters);
      const byHostName = `${db.address.url.replace("127.0.0.1", "localhost")}?ssl-mode=VERIFY_IDENTITY&${authority}`;
      assert.match(await transport(type, byHostName), /does not match.*ssl-mode=VERIFY_CA&ssl-ca=/);
    });
    return;
  }

  test("the schema is the one that the URL names", async (t) => {
    const db = await create(
      t,
      `${SCHEMA}; CREATE SCHEMA "Sh'op\\"; CREATE TABLE "Sh'op\\".notes AS SELECT 'shop' AS title`,
    );
    for (const parameters of ["schema=Sh'op\\&connection_limit=1", `schema_search_path="Sh'op\\",public`])
      assert.equal(await ask(type, `${db.address.url}?${parameters}`, "SELECT title FROM notes"), "shop");
  });

  test("a missing password is named, and the command ends", async (t) => {
    const db = await create(t, SCHEMA);
    const config = join(tempFolder(), "wakeline.json");
    const source = { type, url: await askForPasswords(db), member: "SELECT 1 WHERE :subject = '7'" };
    writeFileSync(config, JSON.stringify({ source }));
    for (const command of [["check"], ["keys", "create"]]) {
      const cli = ["dist/wakeline.cjs", ...command, "--subject", "7", "--config", config];
      const outcome = await promisify(execFile)(process.execPath, cli, { timeout: 30_000 }).catch(
        (error) => error,
      );
      assert.ok(!outcome.killed, `${command} hangs`);
      if (command[0] === "check") assert.match(outcome.stdout, /asks for a password/);
    }
    assert.match(
      await transport(type, `${db.address.url}?channel_binding=require`),
      /channel_binding=require/,
    );
  });
}, SERVERS);

eachDatabase(
  ({ type, create }) => {
    if (type === "postgres") {
      test("a client certificate is presented", async (t) => {
        const db = await create(t, SCHEMA);
        await db.exec(
          `ALTER SYSTEM SET ssl_ca_file = '${(await db.exec("SHOW ssl_cert_file"))[0].ssl_cert_file}'`,
        );
        await db.exec("SELECT pg_reload_conf()");
        const url = `${db.address.url}?sslmode=require&sslcert=${byAddress.cert}&sslkey=${byAddress.key}`;
        const query = "SELECT client_dn FROM pg_stat_ssl WHERE pid = pg_backend_pid()";
        assert.equal(await until(() => ask(type, url, query)), "/CN=test");
      });
    }

    test("a self-signed certificate serves where nothing is checked, or where the URL names it", async (t) => {
      const db = await create(t, SCHEMA);
      const own = {
        postgres: [
          ["", /^tls$/],
          ["sslmode=allow", /^clear$/],
          [`sslmode=require&sslrootcert=${byName.cert}`, /self.signed/],
          [`sslmode=verify-full&sslrootcert=${byAddress.cert}`, /^tls$/],
        ],
        mysql: [
          ["", /^tls$/],
          ["ssl-mode=REQUIRED", /^tls$/],
          ["ssl-mode=PREFERRED", /^tls$/],
          [`ssl-mode=VERIFY_CA&ssl-ca=${byName.cert}`, /self.signed/],
          [`ssl-mode=VERIFY_IDENTITY&ssl-ca=${byAddress.cert}`, /^tls$/],
          ['ssl={"rejectUnauthorized":true}', /self.signed/],
        ],
      };
      for (const [parameters, expected] of [
        ["sslmode=require", /^tls$/],
        ["sslmode=disable", /^clear$/],
        ["sslmode=verify-full", /self.signed/],
        ["sslaccept=accept_invalid_certs", /^tls$/],
        ["sslaccept=strict", /self.signed/],
        [`sslaccept=strict&sslcert=${byAddress.cert}`, /^tls$/],
        ["sslmode=verify-ca&sslrootcert=missing.pem", /missing\.pem/],
        ...own[type],
      ])
        assert.match(await transport(type, `${db.address.url}?${parameters}`), expected, parameters);
      if (type === "mysql") return;
      await askForPasswords(db);
      assert.equal(await transport(type, `${db.address.url}?sslmode=require&channel_binding=require`), "tls");
      assert.match(
        await transport(type, `${db.ownerAddress.url}?channel_binding=require`),
        /channel_binding/,
      );
    });
  },
  SERVERS,
  { tls: byAddress },
);

eachDatabase(
  ({ type, create }) => {
    test("a certificate for another name is refused wherever the name is to be checked", async (t) => {
      const { url } = (await create(t, SCHEMA)).address;
      const checking = [
        `sslmode=verify-full&sslrootcert=${byName.cert}`,
        `sslaccept=strict&sslcert=${byName.cert}`,
      ];
      const ca = readFileSync(byName.cert, "utf8");
      if (type === "mysql")
        checking.push(`ssl=${encodeURIComponent(JSON.stringify({ rejectUnauthorized: true, ca }))}`);
      for (const parameters of checking) {
        assert.match(await transport(type, `${url}?${parameters}`), /does not match/, parameters);
        assert.equal(await transport(type, `${url.replace("127.0.0.1", "localhost")}?${parameters}`), "tls");
      }
      assert.equal(await transport(type, `${url}?sslmode=verify-ca&sslrootcert=${byName.cert}`), "tls");
    });
  },
  SERVERS,
  { tls: byName },
);
