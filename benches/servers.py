"""Private servers on free loopback ports, stopped on exit."""

import contextlib
import itertools
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

HERE = Path(__file__).resolve().parent
PORTS = itertools.cycle(range(12_000, 32_000))  # below the ephemeral range


def program(name: str) -> str:
    return shutil.which(name, path=os.environ["PATH"] + ":/usr/sbin") or sys.exit(f"{name} is missing")


def output(*argv: object, text: str | None = None) -> str:
    words = [str(word) for word in argv]
    return subprocess.run(words, check=True, input=text, stdout=subprocess.PIPE, text=True).stdout


def free_port() -> int:
    """The kernel's own choice may be the same twice running, or be taken by an outgoing connection."""
    return next(port for port in PORTS if not listening(port))


def listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def seconds_until(holds: Callable[[], bool]) -> float:
    started = time.monotonic()
    while not holds():
        if time.monotonic() > started + 120:
            sys.exit("gave up waiting")
        time.sleep(0.005)
    return time.monotonic() - started


class Process:
    """A server in its own process group that can be killed and started again."""

    def __init__(self, servers: "Stack", argv: Sequence[object], port: int, env: Mapping[str, str] = {}) -> None:
        self.argv, self.port, self.env = [str(word) for word in argv], port, {**os.environ, **env}
        self.log = servers.folder / f"{port}.log"
        self.start()
        servers.exits.callback(self.kill)

    def start(self) -> None:
        with self.log.open("ab") as log:
            self.child = subprocess.Popen(
                self.argv, stdout=log, stderr=log, env=self.env, cwd=self.log.parent, start_new_session=True
            )
        self.start_seconds = seconds_until(lambda: listening(self.port) or self.child.poll() is not None)
        if not listening(self.port):
            sys.exit(f"{self.last_words()} did not start")

    def kill(self) -> None:
        if self.child.poll() is None:
            os.killpg(self.child.pid, signal.SIGKILL)
            self.child.wait()
        elif self.child.returncode != -signal.SIGKILL:
            print(f"{self.last_words()} ended by itself, with status {self.child.returncode}", file=sys.stderr)

    def last_words(self) -> str:
        return f"{self.log.read_text()[-1500:]}\n{self.argv[0]}"

    @contextlib.contextmanager
    def frozen(self) -> Iterator[None]:
        self.child.send_signal(signal.SIGSTOP)
        yield
        self.child.send_signal(signal.SIGCONT)

    def megabytes(self, field: str = "VmRSS") -> float:
        status = Path(f"/proc/{self.child.pid}/status").read_text()
        return int(status.split(f"{field}:")[1].split()[0]) / 1024

    def cpu_seconds(self) -> float:
        threads = Path(f"/proc/{self.child.pid}/task").glob("*/schedstat")
        return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


class Database(Process):
    """MariaDB, or the given MySQL binary. Both flush their logs at every commit."""

    def __init__(self, servers: "Stack", mysqld: Path | None = None) -> None:
        port = free_port()
        data = ["--no-defaults", f"--datadir={servers.folder}/{port}", "--innodb-log-file-size=256M"]
        data += ["--user=root"] if os.geteuid() == 0 else []
        install = [program("mariadb-install-db"), *data, "--skip-test-db", "--auth-root-authentication-method=normal"]
        subprocess.run([mysqld, *data, "--initialize-insecure"] if mysqld else install, check=True, capture_output=True)
        network = ["--bind-address=127.0.0.1", f"--port={port}", "--socket=socket", "--loose-mysqlx=OFF"]
        settings = ["--innodb-buffer-pool-size=2G", "--innodb-flush-log-at-trx-commit=1", "--max-connections=500"]
        super().__init__(servers, [mysqld or program("mariadbd"), *data, *network, *settings], port)
        self.url = f"mysql://root@127.0.0.1:{port}/shop"
        self.sql("CREATE DATABASE shop", database="mysql")

    def sql(self, text: str, database: str = "shop") -> list[str]:
        login = ["--no-defaults", "-h127.0.0.1", f"-P{self.port}", "-uroot"]
        return output(program("mariadb"), *login, "-NB", database, text=text).splitlines()


class Stack:
    """One Redis and one MariaDB, and a folder for whatever else a benchmark starts."""

    def __init__(self, folder: Path, exits: contextlib.ExitStack) -> None:
        self.folder, self.exits = folder, exits
        port = free_port()
        self.redis = Process(self, [program("redis-server"), "--bind", "127.0.0.1", "--port", port, "--save", ""], port)
        self.redis_url = f"redis://127.0.0.1:{port}"
        self.database = Database(self)


@contextlib.contextmanager
def stack() -> Iterator[Stack]:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("stopped"))
    with tempfile.TemporaryDirectory(prefix="flashgate-") as folder, contextlib.ExitStack() as exits:
        yield Stack(Path(folder), exits)
