<?php
// Stands in for wp-config.php, with the settings in the JSON file that SITE names. They are read at each request,
// so a test can change them. WordPress sends no mail, runs no cron and makes no HTTP request, even to itself.
$site = json_decode(file_get_contents(getenv('SITE')), true);
foreach ($site['constants'] as $name => $value) define($name, $value);
define('DISABLE_WP_CRON', true);
define('WP_HTTP_BLOCK_EXTERNAL', true);
function wp_mail() { return true; }
$hook = fn($function) => [10 => [['function' => $function, 'accepted_args' => 0]]];
$wp_filter = [
    'pre_http_request' => $hook(fn() => new WP_Error('off', 'HTTP is off')),
    // A test writes comments faster than a person may.
    'wp_is_comment_flood' => [99 => $hook(fn() => false)[10]],
];

$_SERVER = ['SCRIPT_NAME' => '/index.php', 'PHP_SELF' => '/index.php'] + $_SERVER
    + ['HTTP_HOST' => '127.0.0.1', 'SERVER_NAME' => '127.0.0.1', 'REMOTE_ADDR' => '127.0.0.1'];
if ($site['prints']) {
    while (ob_get_level()) ob_end_clean();
    echo $site['prints'];
    flush();
}
$table_prefix = $site['tablePrefix'];
require ABSPATH . 'wp-settings.php';
if (PHP_SAPI === 'cli-server') wp();
