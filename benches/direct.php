<?php
// Sends the writes of a lone purchase straight to the database, in one round trip as flashgate
// does. Arguments: the port and the sale. Prints the count, the seconds, p50 and p99 in ms.

function run(mysqli $db, string $statements): void
{
    $db->multi_query($statements);
    do {
        $db->store_result();
    } while ($db->more_results() && $db->next_result());
}

$db = new mysqli('127.0.0.1', 'root', '', 'shop', (int) $argv[1]);
$sale = "WHERE name = '$argv[2]'";
$run = $db->query("SELECT run FROM flashgate_sales $sale")->fetch_column();
$times = [];
for ($seq = 1; $seq <= 5000; $seq++) {
    $started = hrtime(true);
    run($db, "BEGIN; UPDATE flashgate_sales SET version = $seq, state = '" . str_pad("$seq", 220) . "' $sale;"
        . 'INSERT INTO flashgate_order_rows (run, seq, buyer, retry_key, created_at) '
        . "VALUES ($run, $seq, '" . mt_rand() . "-$seq', $started, $started); COMMIT");
    $times[] = (hrtime(true) - $started) / 1e6;
}
sort($times);
echo count($times), ' ', array_sum($times) / 1e3, ' ', $times[2500], ' ', $times[4950], "\n";
