import { execFile } from "node:child_process";
import { existsSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { promisify } from "node:util";
import { tempFolder } from "../folder.ts";
import { freePort, hasPhpExtension, skipWithout } from "../programs.ts";
import { jsonApi, serveApp } from "./app-process.ts";

const WORDPRESS = "/usr/share/wordpress/";
const LOADER = resolve("test/support/apps/wordpress.php");

export const withoutWordPress = skipWithout({
  wordpress: existsSync(WORDPRESS),
  "php-cli and php-mysql": hasPhpExtension("mysqli"),
});

/** Debian's WordPress on an empty database. `roles` is login → role, and each gets an application password. */
export async function startWordPress(t, { ownerAddress }, { tablePrefix, roles }) {
  const folder = tempFolder();
  const host = `127.0.0.1:${await freePort()}`;
  const url = `http://${host}`;
  const database = new URL(ownerAddress.url);
  const options = { cwd: folder, env: { PATH: process.env.PATH, SITE: join(folder, "site.json") } };

  let network = {};

  /** Without HTTPS, only a "local" site takes application passwords. `prints` is a careless plugin's stray output. */
  function configure({ environment = "local", prints = "" } = {}) {
    const constants = {
      ABSPATH: WORDPRESS,
      WP_CONTENT_DIR: folder,
      ...("MULTISITE" in network ? network : { WP_HOME: url, WP_SITEURL: url }),
      WP_ENVIRONMENT_TYPE: environment,
      DB_HOST: database.host,
      DB_NAME: database.pathname.slice(1),
      DB_USER: database.username,
      DB_PASSWORD: "",
      DB_CHARSET: "utf8mb4",
      DB_COLLATE: "",
    };
    writeFileSync(options.env.SITE, JSON.stringify({ constants, tablePrefix, prints }));
  }

  /** Runs PHP inside WordPress, for what its API cannot do, and gives what the code returns. */
  async function php(code, before = "") {
    const script = `${before} require '${LOADER}'; echo json_encode((function () { ${code} })());`;
    return JSON.parse((await promisify(execFile)("php", ["-r", script], options)).stdout);
  }

  configure();
  await php(
    `require ABSPATH . 'wp-admin/includes/upgrade.php';
     wp_install('A blog', 'founder', 'founder@example.com', false, '', wp_generate_password());
     update_option('permalink_structure', '');`,
    "define('WP_INSTALLING', true);",
  );
  const { ids, tokens } = await php(`
    foreach (json_decode('${JSON.stringify(roles)}') as $login => $role) {
      $user = ['user_login' => $login, 'user_pass' => wp_generate_password(), 'user_email' => "$login@example.com"];
      $ids[$login] = wp_insert_user($user + ['role' => $role]);
      [$password] = WP_Application_Passwords::create_new_application_password($ids[$login], ['name' => 'Wakeline']);
      $tokens[$login] = $login . ':' . WP_Application_Passwords::chunk_password($password);
    }
    return compact('ids', 'tokens');`);
  await serveApp(t, `${url}/?rest_route=/wp/v2/types`, "php", ["-q", "-S", host, LOADER], options);

  const headersOf = (user) => ({ authorization: `Basic ${btoa(tokens[user])}` });

  /** Makes the site the first of a network, and adds one at this path, on which people have these roles. */
  async function addSite(path, rolesThere) {
    await php(
      `require ABSPATH . 'wp-admin/includes/upgrade.php';
       foreach ($GLOBALS['wpdb']->tables('ms_global') as $name => $table) $GLOBALS['wpdb']->$name = $table;
       install_network();
       populate_network(1, '${host}', 'founder@example.com', 'A network');`,
      "define('WP_INSTALLING_NETWORK', true);",
    );
    network = {
      MULTISITE: true,
      SUBDOMAIN_INSTALL: false,
      DOMAIN_CURRENT_SITE: host,
      PATH_CURRENT_SITE: "/",
    };
    configure();
    await php(
      `$site = wp_insert_site(['domain' => '${host}', 'path' => '${path}/', 'user_id' => 1, 'title' => 'Team']);
       $GLOBALS['wpdb']->update($GLOBALS['wpdb']->blogs, ['domain' => '${host}'], ['blog_id' => $site]);
       update_site_option('using_application_passwords', true);
       foreach (['home', 'siteurl'] as $name) update_blog_option($site, $name, '${url + path}');
       foreach (json_decode('${JSON.stringify(rolesThere)}') as $login => $role)
         add_user_to_blog($site, get_user_by('login', $login)->ID, $role);`,
      `$_SERVER['HTTP_HOST'] = '${host}'; $_SERVER['REQUEST_URI'] = '/';`,
    );
    return { url: url + path, ...jsonApi(`${url + path}/?rest_route=/wp/v2`, headersOf) };
  }

  return { url, ids, tokens, php, configure, addSite, ...jsonApi(`${url}/?rest_route=/wp/v2`, headersOf) };
}
