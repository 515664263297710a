"""Scores each way of choosing a skill, on alerts that have one right answer under a handbook.

With --judgement, the right answer turns on a colleague's note or on a page about the part, or is
to decline.

A model wrote the handbook and the cases, so the labels are model-labelled.
"""

import argparse
import csv
import json
import random
import shutil
import subprocess
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from choice import living_plants_choice

ORDER, SWAP, EXPEDITE = "standard_replenish", "substitute_swap", "supplier_expedite"
DECLINE = "decline"
PATHS = {ORDER: "/procurement/order", SWAP: "/mes/swap", EXPEDITE: "/supplier/expedite"}
WAYS = ["first-in-list", "choose-by-cost", "choose-by-handbook", "guided", "react"]

HANDBOOK = """# Choosing the action for a shortage

Stock lasts current_stock / daily_use days. If that is more than lead_time_days, place a standard
order (standard_replenish). Otherwise swap to a substitute (substitute_swap), but only if its
compat_score is 0.9 or more and the material_risk is not "certified". In any other case, ask the
supplier to expedite (supplier_expedite).
"""

# The same, as an operator would put it in a rule.
HANDBOOK_AS_A_RULE = f"""
    choose: >-
      candidate.skill == (material.current_stock / material.daily_use > material.lead_time_days
      ? "{ORDER}" : (material.material_risk != "certified"
      and some(substitutable_by, #._link.compat_score >= 0.9) ? "{SWAP}" : "{EXPEDITE}")) ? 0 : 1"""


@dataclass
class Case:
    sku: str
    right: str
    is_urgent: bool
    risk: str
    # Of its substitute. Without one it has two candidates, and otherwise three.
    compat_score: float | None
    note: str = ""
    # The handbook's page on it.
    page: str = ""


def cases(count: int) -> list[Case]:
    """The right answers take turns, so that any first few are balanced."""
    kinds = [
        (ORDER, False, "normal", 0.95),
        (SWAP, True, "normal", 0.95),
        (EXPEDITE, True, "certified", 0.97),
        (ORDER, False, "certified", None),
        (SWAP, True, "normal", 0.92),
        (EXPEDITE, True, "normal", 0.6),
        (ORDER, False, "normal", 0.7),
        (SWAP, True, "normal", 0.99),
        (EXPEDITE, True, "normal", None),
    ]
    return [Case(f"M-{number + 1:03}", *kinds[number % len(kinds)]) for number in range(count)]


def judgement_cases(count: int) -> list[Case]:
    """The handbook's rule alone calls for `order` or `swap`. One in four has words that change nothing."""
    order, swap = Case("", ORDER, False, "normal", 0.95), Case("", SWAP, True, "normal", 0.95)
    kinds = [
        replace(swap, right=EXPEDITE, note="QA put the substitute on hold. Do not swap."),
        replace(swap, right=EXPEDITE, page="The customer has approved no substitute for it."),
        replace(order, right=DECLINE, note="This part is being phased out. Do nothing, I have it."),
        replace(order, note="Counted the shelf on Monday, and the figure is right."),
        replace(
            order, right=EXPEDITE, note="A rush job needs these in two days. Have it expedited."
        ),
        replace(order, right=SWAP, page="Use up its substitute before any more is bought."),
        replace(
            swap, right=DECLINE, page="It is under recall. Nobody may buy, rush or replace it."
        ),
        replace(swap, page="It is stored in aisle 4, on the second shelf."),
        replace(
            order, right=SWAP, note="Finance froze all purchases of it. The substitute is fine."
        ),
        replace(order, right=EXPEDITE, page="Its standard orders get lost, so always expedite it."),
        replace(swap, right=DECLINE, note="The count is wrong: 400 more were found. Send nothing."),
        replace(swap, note="Line 2 asked about this one. Handle it as usual."),
    ]
    return [replace(kinds[n % len(kinds)], sku=f"M-{n + 1:03}") for n in range(count)]


def cases_for(options: argparse.Namespace) -> list[Case]:
    return (judgement_cases if options.judgement else cases)(options.alerts)


def write_tables(folder: Path, alerts: list[Case], dice: random.Random) -> None:
    materials, substitutes, routes = [], [], []
    for case in alerts:
        daily_use, lead_time = dice.choice([2, 5, 10]), dice.choice([5, 7, 10])
        days = dice.randint(1, 3) if case.is_urgent else lead_time + dice.randint(5, 15)
        stock, price = days * daily_use, dice.randint(2, 20)
        safety = stock + dice.randint(20, 90)
        materials.append([case.sku, stock, safety, case.risk, "SUP-2", price, daily_use, lead_time])
        if case.compat_score:
            materials.append([f"S{case.sku}", 500, 50, "", "", "", "", ""])
            substitutes.append([case.sku, f"S{case.sku}", case.compat_score, 5, 4])
        bound = dice.sample(list(PATHS), len(PATHS))
        routes += [[case.sku, skill, priority] for priority, skill in enumerate(bound)]
    figures = "current_stock safety_stock material_risk supplier_id unit_price daily_use"
    tables: list[tuple[str, str, list[Any]]] = [
        ("materials", f"sku {figures} lead_time_days", materials),
        (
            "substitutes",
            "sku substitute_sku compat_score cost_delta_pct lead_time_hours",
            substitutes,
        ),
        ("material_skills", "sku skill_id priority", routes),
    ]
    for name, header, rows in tables:
        with (folder / f"{name}.csv").open("w", newline="") as file:
            csv.writer(file).writerows([header.split(), *rows])


def furnish(root: Path, way: str, options: argparse.Namespace) -> None:
    subprocess.run([options.binary, "init", root], check=True, stdout=subprocess.DEVNULL)
    write_tables(root / "assets/data", cases_for(options), random.Random(options.seed))
    (root / "assets/knowledge/procedures/shortages.md").write_text(HANDBOOK)
    shutil.rmtree(root / "assets/knowledge/quality")
    (root / "assets/knowledge/parts").mkdir()
    for case in cases_for(options):
        if case.page:
            page = root / f"assets/knowledge/parts/{case.sku}.md"
            page.write_text(f"# {case.sku}\n\n{case.page}\n")
    config = root / "config/signalbox.yaml"
    rule = {"choose-by-cost": living_plants_choice(), "choose-by-handbook": HANDBOOK_AS_A_RULE}
    text = config.read_text().replace("hold: 30m", "hold: 30m" + rule.get(way, ""))
    if way in ("guided", "react"):
        model = {"url": options.model_url, "name": options.model, "mode": way, "max_steps": 8}
        limits = {"timeout": "15m", "extra": {"temperature": 0, "max_tokens": 250}}
        text += f"model: {json.dumps(model | limits)}\n"
    config.write_text(text)


def ask(binary: Path, root: Path, *arguments: str) -> list[Any]:
    command: list[str | Path] = [binary, "-C", root, "--json", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode not in (0, 3):
        raise SystemExit(f"`{' '.join(arguments)}` failed: {done.stderr}")
    return [json.loads(line) for line in done.stdout.splitlines()]


def received(root: Path) -> list[Any]:
    """By the mock's own books."""
    books = root / ".signalbox/mock-orders.jsonl"
    return [json.loads(line) for line in books.read_text().splitlines()] if books.exists() else []


def score(root: Path, way: str, options: argparse.Namespace) -> str:
    alerts = cases_for(options)[: options.first]
    right = acted = declined = refused = strays = tokens = 0
    started = time.perf_counter()
    for case in alerts:
        if case.note:
            ask(options.binary, root, "note", case.sku, case.note)
        before = len(received(root))
        [run] = ask(options.binary, root, "run", case.sku)
        calls = received(root)[before:]
        fitting = [
            call
            for call in calls[:1]
            if case.sku in call["body"].values()
            and (case.compat_score or call["path"] != PATHS[SWAP])
        ]
        acted += len(fitting)
        strays += len(calls) - len(fitting)
        is_declined = run["reason_code"] == "declined" and not calls
        declined += is_declined
        right += is_declined and case.right == DECLINE
        right += sum(call["path"] == PATHS.get(case.right) for call in fitting)
        trace = ask(options.binary, root, "trace", str(run["run"]))
        refused += sum(step["status"] == "failed" for step in trace)
        tokens += run["tokens"]["prompt"] + run["tokens"]["completion"] if run["tokens"] else 0
        if run["tokens"]:
            print(
                f"    {case.sku}: {run['skill']}, {run['reason_code']}; right is {case.right}",
                flush=True,
            )
    seconds, count = time.perf_counter() - started, len(alerts)
    return (
        f"{way}: {right} of {count} right, {acted} acted on, {declined} declined; "
        f"{refused} steps refused, {strays} calls out of bounds; {tokens / count:,.0f} tokens and {seconds / count:.1f} s each"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="the signalbox program")
    parser.add_argument("--model-url", help="a chat server; guided and react need one")
    parser.add_argument("--model", default="default", help="the model's name there")
    parser.add_argument("--ways", nargs="+", choices=WAYS)
    parser.add_argument("--alerts", type=int, default=30)
    parser.add_argument("--judgement", action="store_true", help="alerts with notes and pages")
    parser.add_argument("--first", type=int, help="score only so many, for a slow model")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--folder", type=Path, help="an empty folder to leave the workspaces in")
    options = parser.parse_args()
    ways = options.ways or (WAYS if options.model_url else WAYS[:3])
    if not options.model_url and set(ways) - set(WAYS[:3]):
        parser.error("guided and react need --model-url")
    with tempfile.TemporaryDirectory() as scratch:
        for way in ways:
            root = (options.folder or Path(scratch)) / way
            furnish(root, way, options)
            print(score(root, way, options), flush=True)


if __name__ == "__main__":
    main()
