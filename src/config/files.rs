use std::{
    fs, io,
    path::{Path, PathBuf},
};

/// The files that a configuration was read from, and what they held: the file itself, then each
/// file of secrets or keys that it names.
#[derive(Clone)]
pub struct Files {
    paths: Vec<PathBuf>,
    pub contents: Vec<Option<String>>,
}

impl Files {
    pub(super) fn new(path: &Path, text: &str) -> Self {
        Self { paths: vec![path.to_owned()], contents: vec![Some(text.to_owned())] }
    }

    pub fn main(&self) -> &Path {
        &self.paths[0]
    }

    /// Reads a file that the main one names, without a byte order mark or a final line end.
    pub(super) fn read(&mut self, path: &Path) -> io::Result<String> {
        let text = fs::read_to_string(path)?;
        let bare = text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).to_owned();
        self.paths.push(path.to_owned());
        self.contents.push(Some(text));
        Ok(bare)
    }

    /// What the files hold now, to compare with `contents`.
    pub async fn read_again(&self) -> Vec<Option<String>> {
        let paths = self.paths.clone();
        let read = move || paths.iter().map(|path| fs::read_to_string(path).ok()).collect();
        tokio::task::spawn_blocking(read).await.unwrap_or_default()
    }
}

/// The contents hold secrets.
impl std::fmt::Debug for Files {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.paths.fmt(f)
    }
}
