-- The same tables as ../mysql/001_ledger.sql, which explains them.

CREATE TABLE flashgate_sales (
    name BLOB NOT NULL PRIMARY KEY, run INTEGER NOT NULL, token INTEGER NOT NULL,
    version INTEGER NOT NULL, rules BLOB NOT NULL, state BLOB NOT NULL
) STRICT;

CREATE TABLE flashgate_runs (
    run INTEGER PRIMARY KEY AUTOINCREMENT, sale BLOB NOT NULL, token INTEGER NOT NULL UNIQUE
) STRICT;

CREATE TABLE flashgate_rules (
    run INTEGER NOT NULL, seq INTEGER NOT NULL, rules BLOB NOT NULL,
    PRIMARY KEY (run, seq)
) STRICT;

CREATE TABLE flashgate_order_rows (
    run INTEGER NOT NULL, seq INTEGER NOT NULL, buyer BLOB NOT NULL, slot BLOB NOT NULL DEFAULT x'',
    retry_key INTEGER NOT NULL, item BLOB NOT NULL DEFAULT x'', quantity INTEGER NOT NULL DEFAULT 1,
    status INTEGER NOT NULL DEFAULT 1, created_at INTEGER NOT NULL, expires_at INTEGER,
    PRIMARY KEY (run, seq)
) STRICT, WITHOUT ROWID;
CREATE UNIQUE INDEX flashgate_by_buyer ON flashgate_order_rows (run, buyer, slot);

CREATE TABLE flashgate_events (
    run INTEGER NOT NULL, seq INTEGER NOT NULL, order_seq INTEGER NOT NULL, status INTEGER NOT NULL,
    PRIMARY KEY (run, seq)
) STRICT, WITHOUT ROWID;

CREATE TABLE flashgate_holds (
    run INTEGER NOT NULL, seq INTEGER NOT NULL, last_seq INTEGER NOT NULL, expires_at INTEGER NOT NULL,
    PRIMARY KEY (run, seq)
) STRICT, WITHOUT ROWID;
CREATE INDEX flashgate_by_deadline ON flashgate_holds (run, expires_at);

CREATE TABLE flashgate_refusals (
    run INTEGER NOT NULL, seq INTEGER NOT NULL, buyer BLOB NOT NULL, refusal BLOB NOT NULL,
    PRIMARY KEY (run, seq)
) STRICT, WITHOUT ROWID;

CREATE VIEW flashgate_orders AS
SELECT
    format('%x-%d', s.token, o.seq) AS id,
    CAST(s.name AS TEXT) AS sale,
    NULLIF(CAST(o.item AS TEXT), '') AS item,
    CAST(o.buyer AS TEXT) AS buyer,
    o.quantity,
    CASE o.status WHEN 0 THEN 'held' WHEN 1 THEN 'confirmed' WHEN 2 THEN 'cancelled' ELSE 'expired' END AS status,
    o.seq,
    datetime(o.created_at / 1000.0, 'unixepoch', 'subsec') AS created_at,
    datetime(iif(o.status IN (0, 3), o.expires_at, NULL) / 1000.0, 'unixepoch', 'subsec') AS expires_at
FROM flashgate_sales s JOIN flashgate_order_rows o ON o.run = s.run;
