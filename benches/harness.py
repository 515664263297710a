"""Makes workspaces of any size, and times a command in one."""

import json
import os
import re
import sqlite3
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

SUPPLIERS = 1000
WARM_UP = 5


@dataclass
class Cost:
    seconds: float
    cpu_seconds: float
    peak_mib: float
    output: Path

    def verified(self) -> int:
        """How many of the runs that the command printed are verified."""
        with self.output.open() as runs:
            return sum(json.loads(run)["outcome"] == "verified" for run in runs)


def resident_mib(pid: int, field: str = "VmRSS") -> float:
    found = re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) / 1024 if found else 0


def judge(what: str, holds: bool) -> None:
    print(f"    {'met   ' if holds else 'MISSED'} {what}", flush=True)


def report_peer(package: str, handle: Callable[[range], object], alerts: int) -> None:
    """Has a peer handle alerts by their numbers, and prints what that cost. Start-up is not timed."""
    handle(range(WARM_UP))
    started, cpu_started = time.perf_counter(), time.process_time()
    handle(range(WARM_UP, WARM_UP + alerts))
    seconds, cpu_seconds = time.perf_counter() - started, time.process_time() - cpu_started
    figures = {
        "version": version(package),
        "rate": alerts / seconds,
        "cpu_ms": cpu_seconds / alerts * 1e3,
        "peak_mib": resident_mib(os.getpid(), "VmHWM"),
    }
    print(json.dumps(figures))


@dataclass
class Bench:
    signalbox: str
    counterparts: str
    folder: Path

    def workspace(
        self,
        materials: int,
        alerts: int,
        settings: str = "",
        suppliers: int = SUPPLIERS,
        skill: str = "standard_replenish",
    ) -> Path:
        """Every material has a supplier and a skill, and every tenth a substitute."""
        root = Path(tempfile.mkdtemp(dir=self.folder))
        subprocess.run([self.signalbox, "init", root], check=True, stdout=subprocess.DEVNULL)
        config = root / "config/signalbox.yaml"
        config.write_text(re.sub(r"backends:\n.*\n", "", config.read_text()) + settings)
        # Nobody is there to approve a large order for one supplier.
        grouped = root / "skills/consolidated-replenish/assets/contract.yaml"
        grouped.write_text(grouped.read_text().replace("total > 10000", "total > 10000000"))
        (root / ".signalbox").mkdir()
        with closing(sqlite3.connect(root / ".signalbox/business.db")) as source, source:
            source.executescript(
                "PRAGMA journal_mode = WAL;" + (root / "assets/schema.sql").read_text()
            )
            source.executemany(
                "INSERT INTO suppliers (supplier_id, name, capability) VALUES (?, ?, 'normal')",
                ((f"SUP-{n}", f"Works {n}") for n in range(suppliers)),
            )
            stock = (
                10 + n % 80 if n % (materials // alerts) == 0 else 100 + n % 900
                for n in range(materials)
            )
            source.executemany(
                "INSERT INTO materials VALUES (?, ?, ?, 100, 'normal', ?, ?, 0, 10, 5, 1, NULL, 2.5, 8, 5)",
                (
                    (f"M{n:07}", f"Part {n}", level, f"SUP-{n % suppliers}", skill)
                    for n, level in enumerate(stock)
                ),
            )
            source.executemany(
                "INSERT INTO substitutes VALUES (?, ?, 0.9, 5, 2)",
                ((f"M{n:07}", f"M{n + 1:07}") for n in range(0, materials - 1, 10)),
            )
        return root

    def run(self, workspace: Path, *arguments: str) -> Cost:
        """The peak is polled: the one that the system reports for a child includes this process's, from before exec."""
        output, peak, started = workspace / "output.jsonl", 0.0, time.perf_counter()
        with output.open("w") as file:
            child = subprocess.Popen(
                [self.signalbox, "-C", workspace, "--json", *arguments], stdout=file
            )
        while not (ended := os.wait4(child.pid, os.WNOHANG))[0]:
            peak = max(peak, resident_mib(child.pid, "VmHWM"))
            time.sleep(0.01)
        _, child.returncode, usage = ended
        if child.returncode:
            raise SystemExit(f"`{' '.join(arguments)}` failed: {output.read_text()[:2000]}")
        return Cost(time.perf_counter() - started, usage.ru_utime + usage.ru_stime, peak, output)

    @contextmanager
    def mock(self) -> Iterator[str]:
        """In a process of its own, and with no orders yet. Gives its address."""
        command = [self.signalbox, "--json", "mock", "--listen", "127.0.0.1:0"]
        with subprocess.Popen(command, cwd=self.folder, stdout=subprocess.PIPE) as server:
            try:
                assert server.stdout
                yield json.loads(server.stdout.readline())["url"]
            finally:
                server.terminate()

    def floor(self, *arguments: str | Path) -> Any:
        return json.loads(subprocess.check_output([self.counterparts, *arguments]))
