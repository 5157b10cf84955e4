use std::{fs::File, io::Write, path::Path};

use anyhow::{Context, Result};

pub fn run(path: &Path) -> Result<()> {
    let written = File::create_new(path).and_then(|mut file| file.write_all(include_bytes!("../../strategies.toml")));
    written.with_context(|| format!("cannot create {}", path.display()))?;
    say!("Wrote {}. Run `flashgate` to serve it.", path.display());
    Ok(())
}
