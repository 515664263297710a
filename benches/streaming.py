"""Measures how soon a commit in the source is in the snapshot, and whether a steady load makes the lag grow.

Usage: streaming.py SIGNALBOX URL [MATERIALS [ROWS_PER_SECOND]]

URL is `sqlite`, or an empty database as mysql://USER@HOST:PORT/NAME or postgres://USER@HOST:PORT/NAME. A server is
written through its own client (mariadb or psql), and gets the demo's tables.

The benchmark times 300 rebinds, each from before its `UPDATE` until `follow` reports the snapshot
that holds it. It then updates 5,000 rows a second for 100 s, 100 neighbouring rows to a
transaction, and takes the median lag of each 20 s. The server, the writer and Signalbox share the
same two cores. The state is in SQLite.
"""

import json
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from bisect import bisect_right
from collections.abc import Callable
from pathlib import Path
from queue import Queue
from urllib.parse import urlsplit

REBINDS = 300
ROWS_PER_SECOND = int(sys.argv[4]) if len(sys.argv) > 4 else 5000
ROWS_PER_TRANSACTION = 100
SECONDS = 100
STRETCHES = 5

Writer = Callable[[str], None]


def writer(url: str, workspace: Path) -> Writer:
    """A function that returns once its statement is committed."""
    if url == "sqlite":
        database = sqlite3.connect(workspace / ".signalbox/business.db", isolation_level=None)

        def write_file(statement: str) -> None:
            database.executescript(statement)

        return write_file
    parts = urlsplit(url)
    mysql = [
        "mariadb",
        "-nN",
        f"-h{parts.hostname}",
        f"-P{parts.port}",
        f"-u{parts.username}",
        parts.path[1:],
    ]
    command = mysql if parts.scheme == "mysql" else ["psql", "-qAt", "-vON_ERROR_STOP=1", url]
    client = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def write_server(statement: str) -> None:
        assert client.stdin and client.stdout
        print(f"{statement};\nSELECT 1;", file=client.stdin, flush=True)
        if not client.stdout.readline():
            sys.exit("the database's client has stopped")

    return write_server


def measure(signalbox: str, url: str, materials: int, workspace: Path) -> None:
    def run(*arguments: str) -> str:
        return subprocess.check_output(
            [signalbox, "-C", str(workspace), "--json", *arguments], text=True
        )

    run("init", ".")
    config = workspace / "config/signalbox.yaml"
    if url == "sqlite":
        run("build")
    write = writer(url, workspace)
    if url != "sqlite":
        write(
            (workspace / "assets/schema.sql")
            .read_text()
            .replace(" TEXT", " VARCHAR(80)")
            .strip()
            .rstrip(";")
        )
        config.write_text(config.read_text().replace("sqlite:.signalbox/business.db", url))
    rows = ", ".join(
        f"('M{n:07}', {10 if n % 20 == 0 else 9000}, 100, 'standard_replenish')"
        for n in range(materials)
    )
    write(f"INSERT INTO materials (sku, current_stock, safety_stock, bound_skill_id) VALUES {rows}")
    run("sync", "streaming")
    run("build")

    arrivals: Queue[tuple[float, int]] = Queue()
    follower = subprocess.Popen(
        [signalbox, "-C", str(workspace), "--json", "follow"], stdout=subprocess.PIPE
    )

    def listen() -> None:
        for line in follower.stdout or []:
            arrivals.put((time.perf_counter(), json.loads(line)["snapshot"]))

    threading.Thread(target=listen, daemon=True).start()
    try:
        arrivals.get(timeout=60)
        latencies = []
        for turn in range(REBINDS + 1):
            skill = ["supplier_expedite", "standard_replenish"][turn % 2]
            started = time.perf_counter()
            write(f"UPDATE materials SET bound_skill_id = '{skill}' WHERE sku = 'M0000000'")
            latencies.append((arrivals.get(timeout=60)[0] - started) * 1000)
            time.sleep(0.02)
        assert "supplier_expedite" in json.dumps(
            json.loads(run("candidates", "M0000000"))["excluded"]
        )
        # The first one waited for the follower to connect.
        p99 = statistics.quantiles(latencies[1:], n=100)[98]
        print(f"rebind to snapshot: median {statistics.median(latencies):.1f} ms, p99 {p99:.1f} ms")

        # Each transaction also counts up one row, which tells how many of them a snapshot holds.
        sent, started = [], time.perf_counter()
        for turn in range(SECONDS * ROWS_PER_SECOND // ROWS_PER_TRANSACTION):
            time.sleep(
                max(
                    0.0,
                    started + turn * ROWS_PER_TRANSACTION / ROWS_PER_SECOND - time.perf_counter(),
                )
            )
            first = 2 + turn * ROWS_PER_TRANSACTION % (materials - 2 * ROWS_PER_TRANSACTION)
            some = f"sku BETWEEN 'M{first:07}' AND 'M{first + ROWS_PER_TRANSACTION - 2:07}'"
            count = f"UPDATE materials SET on_order = {turn} WHERE sku = 'M0000001'"
            write(
                f"BEGIN; UPDATE materials SET current_stock = current_stock + 1 WHERE {some}; {count}; COMMIT"
            )
            sent.append(time.perf_counter())
        time.sleep(5)
        follower.terminate()
        follower.wait()
        run("sync", "batch")

        state, lags = sqlite3.connect(workspace / ".signalbox/state.db"), list[float]()
        counter = " UNION ALL ".join(
            f"SELECT valid_from, json_extract(data, '$.on_order') FROM {table} WHERE key = 'M0000001'"
            for table in ("graph_past", "graph_newest")
        )
        versions = state.execute(f"{counter} ORDER BY 1").fetchall()
        for at, snapshot in arrivals.queue:
            _, newest = versions[
                bisect_right(versions, snapshot, key=lambda version: version[0]) - 1
            ]
            lags += [(at - committed) * 1000 for committed in sent[len(lags) : newest + 1]]
        rate = len(sent) * ROWS_PER_TRANSACTION / (sent[-1] - started)
        size = len(lags) // STRETCHES
        medians = [
            f"{statistics.median(lags[n * size : (n + 1) * size]):.0f}" for n in range(STRETCHES)
        ]
        print(f"{rate:.0f} rows a second, {len(lags)} of {len(sent)} transactions taken in")
        print(
            f"median lag in each {SECONDS // STRETCHES} s: {', '.join(medians)} ms; most {max(lags):.0f} ms"
        )
        if url.startswith("postgres"):
            run("sync", "drop-slot")
    finally:
        follower.kill()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        measure(
            sys.argv[1],
            sys.argv[2],
            int(sys.argv[3]) if len(sys.argv) > 3 else 10_000,
            Path(folder),
        )
