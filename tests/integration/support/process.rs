use std::{
    env, fs,
    net::TcpListener,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    sync::atomic::{AtomicU32, Ordering::Relaxed},
};

use rustix::process::{Pid, Signal, kill_process};
use tokio::net::TcpStream;

use super::eventually;

/// From below the ephemeral range, so that no outgoing connection takes it first.
pub fn free_port() -> u16 {
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    let next = || (12_000 + (std::process::id() % 20 * 1000 + TAKEN.fetch_add(1, Relaxed)) % 20_000) as u16;
    std::iter::repeat_with(next).find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}

/// A program on the PATH, or where Debian keeps servers.
pub fn program(name: &str) -> Command {
    let path = env::var_os("PATH").unwrap();
    let found =
        env::split_paths(&path).chain(["/usr/sbin".into()]).map(|folder| folder.join(name)).find(|file| file.is_file());
    Command::new(found.unwrap_or_else(|| panic!("{name} is not installed; tests/run installs it")))
}

pub struct Output {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    pub async fn of(mut command: Command) -> Self {
        let output = tokio::task::spawn_blocking(move || command.stdin(Stdio::null()).output().unwrap()).await.unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Self { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.code, Some(0), "{}{}", self.stdout, self.stderr);
        self.stdout
    }

    #[track_caller]
    pub fn failure(self) -> String {
        assert_eq!(self.code, Some(1), "{}{}", self.stdout, self.stderr);
        self.stdout + &self.stderr
    }
}

/// Runs a program to its end.
pub async fn run(name: &str, arguments: &[&str]) -> Output {
    let mut command = program(name);
    command.args(arguments);
    Output::of(command).await
}

/// A server that is killed when dropped, and whose log is shown if the test failed.
pub struct Process {
    command: Command,
    child: Child,
    log: PathBuf,
    pub port: u16,
}

impl Process {
    pub fn spawn(mut command: Command, port: u16, folder: &Path) -> Self {
        let log = folder.join(format!("{port}.log"));
        let file = fs::File::options().create(true).append(true).open(&log).unwrap();
        command.stdin(Stdio::null()).stdout(file.try_clone().unwrap()).stderr(file);
        Self { child: command.spawn().unwrap(), command, log, port }
    }

    pub async fn start(command: Command, port: u16, folder: &Path) -> Self {
        let mut process = Self::spawn(command, port, folder);
        process.listening().await;
        process
    }

    pub async fn listening(&mut self) {
        eventually("a server listens", async || {
            assert_eq!(self.child.try_wait().unwrap(), None, "a server exited:\n{}", self.log());
            TcpStream::connect(("127.0.0.1", self.port)).await.is_ok()
        })
        .await;
    }

    pub fn kill(&mut self) {
        drop(self.child.kill());
        self.child.wait().unwrap();
    }

    pub async fn restart(&mut self) {
        self.kill();
        self.child = self.command.spawn().unwrap();
        self.listening().await;
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    pub async fn exit(&mut self) -> ExitStatus {
        eventually("a process exits", async || self.child.try_wait().unwrap().is_some()).await;
        self.child.wait().unwrap()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap_or_default()
    }

    pub async fn logs(&self, text: &str) {
        eventually(&format!("the log has {text:?}"), async || self.log().contains(text)).await;
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let log = self.log();
            let tail: Vec<_> = log.lines().rev().take(8).collect();
            eprintln!("--- {:?} on {}", self.command.get_program(), self.port);
            tail.iter().rev().for_each(|line| eprintln!("{line}"));
        }
    }
}
