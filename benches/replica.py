"""A flashgate process with default settings, and a plain client of it."""

import http.client
import json
import secrets
import sys
from typing import Any

from servers import HERE, Process, Stack, free_port, output

BINARY = HERE.parent / "target/release/flashgate"
ADMIN_TOKEN = secrets.token_hex(16)
PLENTY = 50_000_000


def new_name() -> str:
    return f"s{secrets.token_hex(4)}"


def orders_path(sale: str) -> str:
    return f"/v1/sales/{sale}/orders"


def ask(port: int, method: str, path: str, buyer: str = "probe") -> tuple[int, str]:
    link = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    link.request(method, path, headers={"Buyer-Id": buyer, "Authorization": f"Bearer {ADMIN_TOKEN}"})
    reply = link.getresponse()
    return reply.status, reply.read().decode()


class Replica(Process):
    """Serves one sale with the given keys, and whatever tables follow them."""

    def __init__(
        self,
        servers: Stack,
        keys: str = f"stock = {PLENTY}",
        sale: str | None = None,
        *,
        stores: str | None = None,
    ) -> None:
        port, self.admin_port, self.sale = free_port(), free_port(), sale or new_name()
        self.file, self.path = servers.folder / f"{port}.toml", orders_path(self.sale)
        if stores is None:
            stores = f"database.url = '{servers.database.url}'\nredis.url = '{servers.redis_url}'"
        self.file.write_text(
            f"server.listen = '127.0.0.1:{port}'\n"
            f"admin = {{ listen = '127.0.0.1:{self.admin_port}', token = '{ADMIN_TOKEN}' }}\n"
            f"{stores}\n[sales.{self.sale}]\n{keys}\n"
        )
        super().__init__(servers, [BINARY, "serve", "--config", self.file], port)

    def command(self, *words: str) -> str:
        return output(BINARY, *words, "--config", self.file)

    def buy(self) -> int:
        return ask(self.port, "POST", self.path, new_name())[0]

    def admin(self, method: str, path: str) -> Any:
        status, text = ask(self.admin_port, method, f"/v1/sales/{self.sale}/{path}")
        return json.loads(text) if status == 200 else sys.exit(text)

    def state(self) -> Any:
        return json.loads(ask(self.port, "GET", f"/v1/sales/{self.sale}")[1])

    def metric(self, *parts: str) -> float:
        """The sum of the series that have all these parts."""
        lines = ask(self.admin_port, "GET", "/metrics")[1].splitlines()
        return sum(float(line.split()[-1]) for line in lines if line[:1] != "#" and all(p in line for p in parts))

    def stored(self) -> int:
        """The sale's orders, as `audit` recounts them."""
        header, row = (line.split() for line in self.command("audit", self.sale).splitlines()[:2])
        return int(row[header.index("orders") - len(header)])
