"""An ERP that takes every order that reaches it, twice if it comes twice, and fails on request."""

import json
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import Enum
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any

from year_plant import Plant

# None if the caller is to get no reply.
Reply = dict[str, str] | None


class Fault(Enum):
    LOST_REPLY = "lost replies"
    LOST_REQUEST = "lost requests"
    KILL_AFTER = "kills after an order landed"
    KILL_BEFORE = "kills before it landed"


class Erp(HTTPServer):
    """Serves one request at a time, in the order in which they came."""

    def __init__(self, plant: Plant, fault_every: int | None) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.plant = plant
        self.fault_every = fault_every
        self.routes: dict[str, Callable[[str, Any], Reply]] = {
            "/procurement/order": self.take_order
        }
        self.requests = 0
        self.faults: Counter[Fault] = Counter()
        self.landed_keys: set[str] = set()
        self.on_order_placed: Callable[[], None] = lambda: None
        self.kill_caller: Callable[[], None] = lambda: None

    @contextmanager
    def serving(self) -> Iterator[None]:
        threading.Thread(target=self.serve_forever, args=[0.05]).start()
        try:
            yield
        finally:
            self.shutdown()
            self.server_close()

    def drain(self) -> None:
        """A killed process may have left a request in the queue. This one waits behind it."""
        connection = HTTPConnection("127.0.0.1", self.server_port)
        connection.request("GET", "/")
        connection.getresponse().read()
        connection.close()

    def next_fault(self) -> Fault | None:
        """They take turns, so that a short run meets every kind."""
        self.requests += 1
        if not self.fault_every or self.requests % self.fault_every:
            return None
        fault = list(Fault)[self.faults.total() % len(Fault)]
        self.faults[fault] += 1
        return fault

    def take_order(self, key: str, order: Any) -> Reply:
        fault = self.next_fault()
        if fault not in (Fault.LOST_REQUEST, Fault.KILL_BEFORE):
            self.plant.order(order["sku"], order["qty"])
            self.landed_keys.add(key)
            self.on_order_placed()
        if fault in (Fault.KILL_AFTER, Fault.KILL_BEFORE):
            self.kill_caller()
        number = po_number(len(self.plant.orders) - 1)
        return None if fault else {"status": "submitted", "po_number": number}


def po_number(index: int) -> str:
    return f"PO-{index + 1:06}"


class Handler(BaseHTTPRequestHandler):
    server: Erp

    def do_GET(self) -> None:
        self.reply({})

    def do_POST(self) -> None:
        length = int(self.headers["Content-Length"])
        body = self.rfile.read(length)
        if len(body) < length:
            return
        if self.path not in self.server.routes:
            self.send_error(404)
            return
        if reply := self.server.routes[self.path](
            self.headers["Idempotency-Key"], json.loads(body)
        ):
            self.reply(reply)

    def reply(self, fields: dict[str, str]) -> None:
        body = json.dumps(fields).encode()
        try:
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)
        except ConnectionError:
            pass  # The caller was killed.

    def log_message(self, format: str, *args: object) -> None:
        pass
