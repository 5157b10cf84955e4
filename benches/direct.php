<?php
// Sends the statements of a lone purchase straight to the database, as flashgate writes them.
// Arguments: the port and the sale. Prints the count, the seconds, p50 and p99 in ms.

const CLOCK = "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(3)) DIV 1000";

function hex(string $bytes): string
{
    return "x'" . bin2hex($bytes) . "'";
}

function milliseconds(mysqli $db, string $statements): float
{
    $started = hrtime(true);
    $db->multi_query($statements);
    do {
        $db->store_result();
    } while ($db->more_results() && $db->next_result());
    return (hrtime(true) - $started) / 1e6;
}

$db = new mysqli('127.0.0.1', 'root', '', 'shop', (int) $argv[1]);
$db->query('SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED');
$name = hex($argv[2]);
[$run, $token, $version, $rules, $state] =
    $db->query("SELECT run, token, version, rules, state FROM flashgate_sales WHERE name = $name")->fetch_row();
$times = [];
for ($seq = 1; $seq <= 10000; $seq++, $version++) {
    [$before, $state, $now] = [$state, str_pad("$seq", strlen($state)), (int) (microtime(true) * 1e3)];
    $times[] = milliseconds($db, 'SET wait_timeout = 3; BEGIN;'
        . 'UPDATE flashgate_sales SET version = ' . ($version + 1) . ', state = ' . hex($state)
        . " WHERE name = $name AND version = $version AND token = $token"
        . ' AND state = ' . hex($before) . ' AND rules = ' . hex($rules) . ';'
        . 'INSERT INTO flashgate_order_rows (run, seq, buyer, retry_key, created_at) VALUES ('
        . 'CASE WHEN ROW_COUNT() = 1 AND ' . CLOCK . " BETWEEN $now AND " . ($now + 1000) . " THEN $run END,"
        . "$seq," . hex(mt_rand() . "-$seq") . ',' . hrtime(true) . ",$now);"
        . 'COMMIT; SET wait_timeout = 600');
}
sort($times);
echo count($times), ' ', array_sum($times) / 1e3, ' ', $times[5000], ' ', $times[9900], "\n";
