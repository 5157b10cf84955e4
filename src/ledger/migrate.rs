use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::{Fault, Ledger, control::RUN_TABLES, pool::Session, sql::sql};

const MIGRATION_TIMEOUT: Duration = Duration::from_secs(3600);

impl Ledger {
    pub(super) async fn migrate(&self, allowed: bool) -> Result<()> {
        let known = self.dialect().migrations.len();
        let mut session = self.chore_session().await?;
        let mut version = self.schema_version(&mut session).await?;
        if version < known && allowed {
            version = self.apply_migrations(session.patient(MIGRATION_TIMEOUT)).await.context(
                "cannot create the ledger's tables (run `flashgate migrate` with an account that may, \
                 and set database.migrate = false for this one)",
            )?;
        }
        ensure!(
            version <= known,
            "the ledger's schema is version {version}, newer than the {known} that this flashgate knows; upgrade flashgate"
        );
        ensure!(
            version > 0,
            "{} has no flashgate tables; check database.url, or run `flashgate migrate`",
            self.describe()
        );
        ensure!(version == known, "the ledger's schema is version {version}, not {known}; run `flashgate migrate`");
        Ok(())
    }

    /// Whether any of flashgate's tables exist.
    pub async fn is_installed(&self) -> Result<bool, Fault> {
        Ok(self.schema_version(&mut self.chore_session().await?).await? > 0)
    }

    /// Drops all of flashgate's tables, unless a sale is in them.
    pub async fn uninstall_if_unused(&self) -> Result<(), Fault> {
        let mut session = self.chore_session().await?;
        if session.run("SELECT 1 FROM flashgate_sales LIMIT 1").await?.is_empty() {
            let mut drops = sql!("DROP VIEW flashgate_orders");
            for table in ["flashgate_migrations", "flashgate_sales", "flashgate_runs"].into_iter().chain(RUN_TABLES) {
                sql!(drops => "; DROP TABLE ", table);
            }
            session.run(&drops).await?;
        }
        Ok(())
    }

    async fn apply_migrations(&self, mut session: Session<'_>) -> Result<usize, Fault> {
        let dialect = self.dialect();
        session.in_transaction = true;
        session.run(dialect.begin_migration).await?;
        session.run("CREATE TABLE IF NOT EXISTS flashgate_migrations (version INT NOT NULL PRIMARY KEY)").await?;
        // Read again: another replica may have been first to the lock.
        let applied = self.schema_version(&mut session).await?;
        for (version, migration) in (1..).zip(dialect.migrations).skip(applied) {
            session.run(&sql!(*migration, "INSERT INTO flashgate_migrations VALUES (", version, ")")).await?;
        }
        session.transact(dialect.end_migration).await?;
        Ok(applied.max(dialect.migrations.len()))
    }

    async fn schema_version(&self, session: &mut Session<'_>) -> Result<usize, Fault> {
        if session.run(self.dialect().is_installed).await?.is_empty() {
            return Ok(0);
        }
        let mut rows = session.run("SELECT version FROM flashgate_migrations ORDER BY version").await?;
        rows.last_mut().map_or(Ok(0), |row| row.int())
    }
}
