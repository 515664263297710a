"""The same questions by command, through the server and in the console, on a small and a large plant."""

import argparse
import json
import sqlite3
import statistics
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ahead import RULE, on_sqlite, plant
from factory import look_ahead
from harness import Bench

from console import Console

SIZES = (600, 30_000)
TRIES = 3
HALF_RUN_OUT = """
    UPDATE materials SET current_stock = 0 WHERE safety_stock > 0 AND rowid % 2 = 0;
    DELETE FROM purchases WHERE sku IN (SELECT sku FROM materials WHERE current_stock = 0);
"""


@dataclass
class Question:
    name: str
    command: str
    route: str
    body: Mapping[str, object]
    # The keys, and a word that only their answer draws.
    keys: tuple[bytes, bytes] | None = None


def questions(part: str) -> list[Question]:
    one, page = {"target": {"key": part}}, {"window": {"offset": 0, "limit": 100}}
    return [
        Question("what will be short", "ahead", "ahead", page, (b"F", b"Will be short")),
        Question("one part's movements", f"ahead {part}", "forecast", one, (b"0a", b"CAUSE")),
        Question("the orders", "orders", "orders", page, (b"0", b"QTY")),
        Question("a preview", f"run {part} --dry-run", "preview", one),
        Question("a replay", "replay --totals", "replay", {}, (b"E\r", b"%)")),
    ]


def median_ms(work: Callable[[], object]) -> float:
    def timed() -> float:
        started = time.perf_counter()
        work()
        return 1000 * (time.perf_counter() - started)

    return statistics.median(timed() for _ in range(TRIES))


@contextmanager
def serving(bench: Bench, root: Path) -> Iterator[Callable[[Question], object]]:
    made = bench.run(root, "token", "add", "bench", "--role", "viewer").output.read_text()
    headers = {"Authorization": f"Bearer {json.loads(made)['token']}"}
    command = [bench.signalbox, "-C", str(root), "--json", "serve", "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        assert server.stdout
        url = json.loads(server.stdout.readline())["url"]

        def post(question: Question) -> object:
            body = json.dumps(question.body).encode()
            request = urllib.request.Request(f"{url}/v1/{question.route}", body, headers)
            with urllib.request.urlopen(request) as reply:
                return json.load(reply)

        try:
            yield post
        finally:
            server.terminate()


def in_console(bench: Bench, root: Path, keys: tuple[bytes, bytes]) -> float:
    console = Console([bench.signalbox, "-C", str(root)])
    try:
        console.frame_with(b"Alerts")
        console.settle(0.5)
        return 1000 * console.press(*keys)
    finally:
        console.process.terminate()
        console.process.wait()


def measure(bench: Bench, sizes: tuple[int, ...] = SIZES) -> None:
    for parts in sizes:
        root = on_sqlite(bench, f"plant-{parts}", plant(parts))
        look_ahead(root, RULE)
        with closing(sqlite3.connect(root / ".signalbox/business.db")) as source, source:
            source.executescript(HALF_RUN_OUT)
        bench.run(root, "dispatch", "resume")

        def command(line: str, root: Path = root) -> bytes:
            done = subprocess.run(
                [bench.signalbox, "-C", root, "--json", *line.split()],
                stdout=subprocess.PIPE,
                check=False,
            )
            # 3 says that some run waits for a person.
            if done.returncode not in (0, 3):
                raise SystemExit(f"`{line}` failed")
            return done.stdout

        runs = [json.loads(line) for line in command("run --all").splitlines()]
        floor = median_ms(partial(command, "runs --limit 1"))
        print(f"{parts:,} parts, {len(runs):,} runs; a command starts in {floor:.0f} ms")
        with serving(bench, root) as post:
            for question in questions(runs[0]["key"]):
                times = {
                    "command": median_ms(partial(command, question.command)),
                    "server": median_ms(partial(post, question)),
                }
                if question.keys:
                    times["console"] = in_console(bench, root, question.keys)
                shown = ", ".join(f"{way} {took:,.0f} ms" for way, took in times.items())
                print(f"    {question.name}: {shown}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="the signalbox program")
    parser.add_argument("--parts", type=int, nargs="+", default=SIZES)
    parser.add_argument("--folder", type=Path, help="where to work; it should be on a real disk")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        bench = Bench(str(options.binary.resolve()), "", Path(folder).resolve())
        measure(bench, tuple(options.parts))


if __name__ == "__main__":
    main()
