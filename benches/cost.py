"""What one run costs in statements and on disk, what a grouped line saves, and what an import costs."""

import argparse
import csv
import os
import re
import shutil
import socket
import sqlite3
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from groups import ALONE, GROUPED
from harness import Bench, Cost, judge

SUPPLIERS = 20
# Transaction control is not counted.
STATEMENT = re.compile(
    r"LOG:  (?:statement|execute [^:]*): +(?!BEGIN|COMMIT|SAVEPOINT|RELEASE|SET)"
)


def built(bench: Bench, url: str, alerts: int, skill: str, state: str | None = None) -> Path:
    settings = f"backends: {{default: {{url: '{url}'}}}}\n"
    workspace = bench.workspace(alerts, alerts, settings, SUPPLIERS, skill)
    if state:
        config = workspace / "config/signalbox.yaml"
        config.write_text(re.sub(r"(?m)^state: .*", f"state: {state}", config.read_text()))
    bench.run(workspace, "build")
    return workspace


def run_all(bench: Bench, workspace: Path, alerts: int) -> Cost:
    cost = bench.run(workspace, "run", "--all")
    if cost.verified() != alerts:
        raise SystemExit(f"{cost.verified()} of {alerts} runs are verified")
    return cost


def stored_kib(workspace: Path) -> float:
    with closing(sqlite3.connect(workspace / ".signalbox/state.db")) as state:
        size = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        return float(state.execute(size).fetchone()[0] / 1024)


def postgres_programs() -> Path | None:
    """Debian keeps them off the path."""
    found = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    return Path(found).resolve().parent if found else None


@contextmanager
def postgres(programs: Path, setting: str) -> Iterator[tuple[str, Path]]:
    """A new server with one further setting. Gives its address and its log."""
    # It refuses to run as root.
    user = "postgres" if os.geteuid() == 0 else None
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def call(program: str, *arguments: str | Path) -> None:
            command = [programs / program, "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        log = Path(folder) / "log"
        settings = f"-p {port} -k {folder} -h 127.0.0.1 -c {setting} -c fsync=off"
        call("initdb", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        call("pg_ctl", "start", "--wait", "--log", log, "-o", settings)
        try:
            yield f"postgres://postgres@127.0.0.1:{port}/postgres", log
        finally:
            call("pg_ctl", "stop", "--mode", "immediate")


def statements(bench: Bench, url: str, alerts: int) -> None:
    if not (programs := postgres_programs()):
        print("statements are not measured: PostgreSQL's `initdb` was not found")
        return
    with postgres(programs, "log_statement=all") as (state, log):
        workspace = built(bench, url, alerts, ALONE, state)
        before = len(STATEMENT.findall(log.read_text()))
        run_all(bench, workspace, alerts)
        each = (len(STATEMENT.findall(log.read_text())) - before) / alerts
    judge(f"a run makes {each:.1f} statements on PostgreSQL (target 15)", each <= 15)


def disk_and_groups(bench: Bench, url: str, alerts: int) -> None:
    workspace = built(bench, url, alerts, ALONE)
    before = stored_kib(workspace)
    alone = run_all(bench, workspace, alerts).cpu_seconds
    each = (stored_kib(workspace) - before) / alerts
    judge(f"a run stores {each:.1f} KiB (target 3)", each <= 3)
    share = run_all(bench, built(bench, url, alerts, GROUPED), alerts).cpu_seconds / alone
    judge(
        f"a grouped line takes {share:.2f} of a lone run's {alone / alerts * 1e3:.2f} ms of CPU "
        "(target 0.4)",
        share <= 0.4,
    )


def importing(bench: Bench, rows: int) -> None:
    """Both change the stock of every row."""
    workspace = bench.workspace(rows, 1)
    bench.run(workspace, "build")
    export = workspace / "today.csv"
    lines = (f"M{number:07},{101 + number % 900}\n" for number in range(rows))
    export.write_text("sku,current_stock\n" + "".join(lines))
    ours = bench.run(workspace, "import", str(export), "--table", "materials").cpu_seconds

    upsert = """INSERT INTO materials (sku, current_stock) VALUES (?, ? + 1)
                ON CONFLICT (sku) DO UPDATE SET current_stock = excluded.current_stock"""
    started = time.process_time()
    source = sqlite3.connect(workspace / ".signalbox/business.db")
    with export.open() as file, closing(source), source:
        next(file)
        source.executemany(upsert, csv.reader(file))
    bare = time.process_time() - started
    judge(
        f"an import of {rows:,} rows takes {ours:.2f} s of CPU, {ours / bare:.1f} times a bare "
        f"upsert's {bare:.2f} s (target 4)",
        ours <= 4 * bare,
    )


def measure(bench: Bench, alerts: int = 3000, rows: int = 200_000) -> None:
    with bench.mock() as url:
        statements(bench, url, alerts // 10)
        disk_and_groups(bench, url, alerts)
    importing(bench, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="the signalbox program")
    parser.add_argument("--alerts", type=int, default=3000, help="a tenth go to PostgreSQL")
    parser.add_argument("--rows", type=int, default=200_000, help="how many are imported")
    parser.add_argument("--folder", type=Path, help="where to work; it should be on a real disk")
    options = parser.parse_args()
    if min(options.alerts, options.rows) < 10:
        parser.error("--alerts and --rows must be at least 10")
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        bench = Bench(str(options.binary.resolve()), "", Path(folder).resolve())
        measure(bench, options.alerts, options.rows)


if __name__ == "__main__":
    main()
