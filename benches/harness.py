"""Makes workspaces of any size, and times a command in one."""

import json
import os
import re
import sqlite3
import subprocess
import tempfile
import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

SUPPLIERS = 1000


@dataclass
class Cost:
    seconds: float
    cpu_seconds: float
    peak_mib: float
    output: Path


def resident_mib(pid: int, field: str = "VmRSS") -> float:
    found = re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) / 1024 if found else 0


def judge(what: str, holds: bool) -> None:
    print(f"    {'met   ' if holds else 'MISSED'} {what}", flush=True)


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
        (root / ".signalbox").mkdir()
        with closing(sqlite3.connect(root / ".signalbox/business.db")) as source, source:
            source.executescript(
                "PRAGMA journal_mode = WAL;" + (root / "assets/schema.sql").read_text()
            )
            source.executemany(
                "INSERT INTO suppliers VALUES (?, ?, 'normal')",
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

    def floor(self, *arguments: str | Path) -> Any:
        return json.loads(subprocess.check_output([self.counterparts, *arguments]))
