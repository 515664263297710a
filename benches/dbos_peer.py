"""The second peer: DBOS handles each alert in a durable workflow, and prints what that cost as JSON.

Usage: dbos_peer.py FOLDER ORDER_URL ALERTS JOBS

A workflow records its decision, posts the order and records the reply. It has no model, no tools and
no rules. Its state is in SQLite, with DBOS's default settings.
"""

import http.client
import json
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

from dbos import DBOS, SetWorkflowID
from harness import report_peer


def main(folder: Path, url: str, alerts: int, jobs: int) -> None:
    state, place = folder / f"dbos-{jobs}.db", urlsplit(url)
    DBOS(
        config={
            "name": "peer",
            "system_database_url": f"sqlite:///{state}",
            "log_level": "ERROR",
            "enable_otlp": False,
            "run_admin_server": False,
        }
    )
    # Each thread keeps its connection, as Signalbox and LangGraph do.
    backends: dict[int, http.client.HTTPConnection] = {}

    def decide(number: int) -> str:
        return json.dumps({"sku": f"M{number}", "qty": 100 - number % 50})

    def send(order: str) -> str:
        backend = backends.setdefault(
            threading.get_ident(), http.client.HTTPConnection(place.netloc)
        )
        backend.request("POST", place.path, order.encode())
        return str(json.load(backend.getresponse())["status"])

    decide_once, send_once = DBOS.step()(decide), DBOS.step()(send)

    def order(number: int) -> str:
        return str(send_once(decide_once(number)))

    workflow = DBOS.workflow()(order)

    def handle(number: int) -> None:
        with SetWorkflowID(f"alert-{number}"):
            status = workflow(number)
        assert status == "submitted", status

    DBOS.launch()
    with ThreadPoolExecutor(jobs) as pool:
        report_peer("dbos", lambda numbers: list(pool.map(handle, numbers)), alerts)
    DBOS.destroy()


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]), int(sys.argv[4]))
