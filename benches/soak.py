"""Leaves the living plant to dispatch by itself, at ten times its usual pace, and watches its memory."""

import sqlite3
import statistics
import time
from contextlib import closing

from harness import Bench, judge, resident_mib

from console import Console

MINUTES = 20
STRETCHES = 5


def measure(bench: Bench) -> None:
    console = Console(
        [
            "env",
            f"TMPDIR={bench.folder}",
            bench.signalbox,
            "demo",
            "--plant",
            "--auto",
            "--tick",
            "200ms",
        ]
    )
    samples: list[float] = []
    try:
        console.frame_with(b"Alerts")
        while (elapsed := time.perf_counter() - console.started) < MINUTES * 60:
            console.frame_with()
            if elapsed >= len(samples):
                samples.append(resident_mib(console.process.pid))
        (state,) = bench.folder.glob("*/.signalbox/state.db")
        with closing(sqlite3.connect(state)) as record:
            (handled,) = record.execute(
                "SELECT COUNT(*) FROM runs WHERE outcome = 'verified'"
            ).fetchone()
    finally:
        console.process.terminate()
        console.process.wait()
    size = len(samples) // STRETCHES
    medians = [statistics.median(samples[n * size : (n + 1) * size]) for n in range(STRETCHES)]
    print(
        f"median in each {MINUTES // STRETCHES} minutes: {', '.join(f'{found:.1f}' for found in medians)} MiB"
    )
    judge(f"{handled} runs were verified (it must not stall)", handled >= MINUTES * 10)
    # The first stretch fills the caches.
    growth = medians[-1] / medians[1] - 1
    judge(f"{growth:+.1%} from the second stretch to the last (target 5%)", growth <= 0.05)
