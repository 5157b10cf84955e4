-- DDL commits by itself on MySQL, so every statement here is safe to run again.
-- Names and buyer ids are binary, to compare exactly. Times are milliseconds since 1970, UTC.

-- One row per sale. Every write to a sale locks this row first.
CREATE TABLE IF NOT EXISTS flashgate_sales (
    name    VARBINARY(128) NOT NULL PRIMARY KEY,
    run     INT NOT NULL,           -- the present row of flashgate_runs
    token   BIGINT NOT NULL,        -- random; starts the run's order ids and Redis keys
    version BIGINT NOT NULL,        -- rises with every write
    rules   MEDIUMBLOB NOT NULL,    -- JSON: stock, limit, window, hold
    state   MEDIUMBLOB NOT NULL     -- JSON: counters, last sequence number, pause
) ENGINE = InnoDB;

-- A short number for each run of a sale. A purge starts a new run, then deletes the old one.
CREATE TABLE IF NOT EXISTS flashgate_runs (
    run   INT NOT NULL AUTO_INCREMENT PRIMARY KEY,
    sale  VARBINARY(128) NOT NULL,
    token BIGINT NOT NULL UNIQUE
) ENGINE = InnoDB;

-- Every set of rules that the run has had, by which an outdated file is recognised.
CREATE TABLE IF NOT EXISTS flashgate_rules (
    run   INT NOT NULL,
    seq   BIGINT NOT NULL,          -- the sale's version when they were replaced
    rules MEDIUMBLOB NOT NULL,
    PRIMARY KEY (run, seq)
) ENGINE = InnoDB;

-- One row per order. Read it through the flashgate_orders view.
-- MariaDB inserts faster in the row format that stores where each column starts.
CREATE TABLE IF NOT EXISTS flashgate_order_rows (
    run        INT NOT NULL,
    seq        BIGINT NOT NULL,     -- handed out by the sale row, so in commit order
    buyer      VARBINARY(128) NOT NULL,
    -- Empty for a buyer's first order, and retry_key for later ones. Orders from buyers who seem new
    -- are written without reading their history; the unique key stops those who are not.
    slot       VARBINARY(8) NOT NULL DEFAULT '',
    retry_key  BIGINT NOT NULL,     -- digest of the idempotency key, or a random number if none came
    item       VARBINARY(128) NOT NULL DEFAULT '',
    quantity   INT NOT NULL DEFAULT 1,
    status     TINYINT NOT NULL DEFAULT 1,  -- 0 held, 1 confirmed, 2 cancelled, 3 expired
    created_at BIGINT NOT NULL,
    expires_at BIGINT,              -- set if the order began as a hold
    PRIMARY KEY (run, seq),
    UNIQUE KEY flashgate_by_buyer (run, buyer, slot)
) ENGINE = InnoDB /*M! ROW_FORMAT = REDUNDANT */;

-- Each change of status. An order's own row is the event of its creation.
CREATE TABLE IF NOT EXISTS flashgate_events (
    run       INT NOT NULL,
    seq       BIGINT NOT NULL,      -- from the same sequence as the orders
    order_seq BIGINT NOT NULL,
    status    TINYINT NOT NULL,
    PRIMARY KEY (run, seq)
) ENGINE = InnoDB;

-- When to look at orders seq to last_seq again: one row per batch, in place of an index on orders.
CREATE TABLE IF NOT EXISTS flashgate_holds (
    run        INT NOT NULL,
    seq        BIGINT NOT NULL,
    last_seq   BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    PRIMARY KEY (run, seq),
    KEY flashgate_by_deadline (run, expires_at)
) ENGINE = InnoDB;

-- Queued purchases that were refused, so that a second delivery changes nothing.
CREATE TABLE IF NOT EXISTS flashgate_refusals (
    run     INT NOT NULL,
    seq     BIGINT NOT NULL,        -- the ticket's number
    buyer   VARBINARY(128) NOT NULL,
    refusal VARBINARY(128) NOT NULL,
    PRIMARY KEY (run, seq)
) ENGINE = InnoDB;

CREATE OR REPLACE SQL SECURITY INVOKER VIEW flashgate_orders AS
SELECT
    CONVERT(CONCAT(LOWER(HEX(s.token)), '-', o.seq) USING utf8mb4) AS id,
    CONVERT(s.name USING utf8mb4) COLLATE utf8mb4_bin AS sale,
    CONVERT(NULLIF(o.item, '') USING utf8mb4) COLLATE utf8mb4_bin AS item,
    o.buyer,
    o.quantity,
    ELT(o.status + 1, 'held', 'confirmed', 'cancelled', 'expired') AS status,
    o.seq,
    TIMESTAMPADD(MICROSECOND, o.created_at * 1000, TIMESTAMP '1970-01-01 00:00:00') AS created_at,
    TIMESTAMPADD(MICROSECOND, IF(o.status IN (0, 3), o.expires_at, NULL) * 1000,
        TIMESTAMP '1970-01-01 00:00:00') AS expires_at
FROM flashgate_sales s STRAIGHT_JOIN flashgate_order_rows o ON o.run = s.run;
