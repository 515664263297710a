"""What the projection adds to a build of a large plant, and how soon a change is in the alerts.

It builds a plant with six levels, five lines of its bill and ten dated rows for each part, with
and without a `projection`. It then streams the same plant from PostgreSQL, and times five changed
orders until their alerts are open.
"""

import argparse
import random
import shutil
import sqlite3
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterable
from contextlib import closing
from datetime import date, timedelta
from pathlib import Path

from cost import postgres, postgres_programs
from factory import CONFIG, furnish, look_ahead
from harness import Bench, judge
from year_ways import edit

LEVELS = 6
RULE = "ahead.need > 0"
Tables = dict[str, Iterable[tuple[object, ...]]]
MATERIALS = "materials (sku, name, current_stock, safety_stock, lead_time_days, bound_skill_id)"


def day(days: int) -> str:
    return str(date.today() + timedelta(days))


def plant(parts: int) -> Tables:
    """Five lines and ten dated rows for each part. Few assemblies are in stock, and most that is bought."""
    dice, width = random.Random(1), parts // LEVELS
    made = width * (LEVELS - 1)

    def stock(part: int) -> int:
        if part >= made:
            return 0 if dice.random() < 0.02 else 10**9
        return dice.randrange(400) * 6 ** (part // width) if dice.random() < 0.99 else 0

    def below(part: int) -> list[int]:
        first = (part // width + 1) * width
        return dice.sample(range(first, first + width), 6)

    def dated(prefix: str, first: int) -> Iterable[tuple[object, ...]]:
        for n in range(5 * parts):
            part = first + dice.randrange(width)
            yield f"{prefix}{n}", f"M{part}", dice.randint(1, 20), day(dice.randint(15, 90))

    return {
        MATERIALS: (
            (f"M{n}", f"Part {n}", stock(n), 10 * (n >= made), 3, "standard_replenish")
            for n in range(parts)
        ),
        "bom": ((f"M{n}", f"M{part}", 1) for n in range(made) for part in below(n)),
        "jobs": dated("MO", 0),
        "purchases": dated("PO", made),
    }


def chain(parts: int, loops: bool) -> Tables:
    return {
        MATERIALS: ((f"M{n}", "", 0, 0, 0, None) for n in range(parts)),
        "bom": ((f"M{n}", f"M{(n + 1) % parts}", 1) for n in range(parts - (not loops))),
    }


def on_sqlite(bench: Bench, name: str, tables: Tables) -> Path:
    root = bench.folder / name
    schema = furnish(bench.signalbox, root)
    with closing(sqlite3.connect(root / ".signalbox/business.db")) as source, source:
        source.executescript(schema)
        for table, rows in tables.items():
            listed = list(rows)
            marks = ", ".join("?" * len(listed[0]))
            source.executemany(f"INSERT INTO {table} VALUES ({marks})", listed)
    return root


def builds(bench: Bench, parts: int) -> None:
    plain = on_sqlite(bench, f"plain-{parts}", plant(parts))
    projected = Path(shutil.copytree(plain, bench.folder / f"projected-{parts}"))
    look_ahead(projected, RULE)
    before, after = bench.run(plain, "build"), bench.run(projected, "build")
    ratio = after.seconds / before.seconds
    print(f"{parts:,} parts: {before.seconds:.1f} s without, and {after.seconds:.1f} s with it")
    judge(f"a build takes {ratio:.2f} times as long (target 2)", ratio <= 2)
    judge(f"it takes {after.peak_mib:.0f} MiB (target 500)", after.peak_mib < 500)
    print(f"    listing the alerts: {bench.run(projected, 'alerts').seconds:.2f} s")
    print(
        f"    a part's movements: {bench.run(projected, 'ahead', f'M{parts - 10}').seconds:.2f} s"
    )
    print(f"    short in a week: {bench.run(projected, 'ahead', '--within', '7').seconds:.2f} s")


def changes(bench: Bench, parts: int, url: str) -> None:
    """Each moves an order for a product to tomorrow, and makes it too large for the stock."""
    root = bench.folder / f"streamed-{parts}"

    def write(statement: str, rows: str = "") -> None:
        command = ["psql", "-qAt", "-vON_ERROR_STOP=1", url, "-c", statement]
        subprocess.run(command, input=rows, text=True, check=True)

    def alerts() -> int:
        return len(bench.run(root, "alerts").output.read_text().splitlines())

    write(furnish(bench.signalbox, root))
    for table, rows in plant(parts).items():
        write(f"COPY {table} FROM STDIN", "".join("\t".join(map(str, row)) + "\n" for row in rows))
    edit(root / CONFIG, "sqlite:.signalbox/business.db", url)
    look_ahead(root, RULE)
    bench.run(root, "sync", "streaming")
    bench.run(root, "build")
    command: list[str | Path] = [bench.signalbox, "-C", root, "--json", "follow"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as follower:
        assert follower.stdout
        try:
            follower.stdout.readline()
            times = []
            for number in range(6):
                before, started = alerts(), time.perf_counter()
                write(f"UPDATE jobs SET qty = 5000, due = '{day(1)}' WHERE number = 'MO{number}'")
                follower.stdout.readline()
                times.append(time.perf_counter() - started)
                if alerts() <= before:
                    raise SystemExit("the change opened no alert")
        finally:
            follower.terminate()
    # The first one waited for the follower to connect.
    middle, most = statistics.median(times[1:]), max(times[1:])
    judge(
        f"a changed order is in the alerts in {middle:.2f} s, at most {most:.2f} (target 1)",
        most < 1,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="the signalbox program")
    parser.add_argument("--parts", type=int, nargs="+", default=[10_000, 100_000])
    parser.add_argument("--folder", type=Path, help="where to work; it should be on a real disk")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        bench = Bench(str(options.binary.resolve()), "", Path(folder).resolve())
        for parts in options.parts:
            builds(bench, parts)
            if programs := postgres_programs():
                with postgres(programs, "wal_level=logical") as (url, _):
                    changes(bench, parts, url)
            else:
                print("    changes are not measured: PostgreSQL's `initdb` was not found")
        for name, loops in (("chain", False), ("loop", True)):
            root = on_sqlite(bench, name, chain(20_000, loops))
            look_ahead(root, RULE)
            print(f"a {name} of 20,000 parts builds in {bench.run(root, 'build').seconds:.1f} s")


if __name__ == "__main__":
    main()
