"""`run --all` against LangGraph and DBOS, and against the floor of two commits and a call.

It times the whole of `run --all` on 5,000 alerts, start-up included. The skill makes one HTTP
call, the trace is full, and every intent and outcome is synced to disk. The backend shares the two
cores, and its own count must show one order for each alert. In `react` mode a scripted model
answers at once, over HTTP, with four tool calls.

The first peer is LangGraph 1.3.6 with the same four tool calls, a model that takes no time, and
SQLite checkpoints (`benches/langgraph_peer.py`). It handles 1,000 alerts one at a time, start-up
excluded, at its fastest setting: one checkpoint for each alert, and no sync at each commit. So
each ratio to LangGraph is to its one job, and the benchmark gives our rate at one job too.

The second peer is DBOS 3.9.0, a library for durable workflows, with its default settings on SQLite
(`benches/dbos_peer.py`). For each alert, a workflow records a decision, posts the order and
records the reply. It has no rules, tools or model. It handles 1,000 alerts with one job and 1,000
with four, start-up excluded, and is compared with as many jobs of ours. The backend must count one
order for each alert of either peer.

The floor for one job is two synced commits through sqlx and one HTTP call.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from harness import WARM_UP, Bench, Cost, judge

ALERTS = 5000
DEFAULT_JOBS = 4


def measure(bench: Bench, alerts: int = ALERTS) -> None:
    with subprocess.Popen([bench.counterparts, "serve"], stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout
            against(bench, json.loads(server.stdout.readline())["url"], alerts)
        finally:
            server.terminate()


def against(bench: Bench, url: str, alerts: int) -> None:
    def orders_since() -> int:
        return int(build_opener(ProxyHandler({})).open(f"{url}/orders").read())

    def run_all(label: str, alerts: int, *flags: str, model: str = "") -> Cost:
        workspace = bench.workspace(
            alerts, alerts, f"backends: {{default: {{url: '{url}'}}}}\n{model}"
        )
        bench.run(workspace, "build")
        orders_since()
        cost = bench.run(workspace, "run", "--all", *flags)
        if not cost.verified() == orders_since() == alerts:
            raise SystemExit(f"{label}: not every alert was ordered once")
        disk = (workspace / ".signalbox/state.db").stat().st_size / 1024 / alerts
        print(
            f"{label}: {alerts / cost.seconds:.0f} alerts/s, {cost.cpu_seconds / alerts * 1e3:.2f} ms of CPU "
            f"and {disk:.1f} KiB of disk each, {cost.peak_mib:.0f} MiB"
        )
        shutil.rmtree(workspace)
        return cost

    order = f"{url}/procurement/order"

    def rate_of_peer(name: str, label: str, *jobs: str) -> float:
        """A peer gets a fifth of the alerts, since it is slower and its start-up is not timed."""
        script = Path(__file__).with_name(f"{name.lower()}_peer.py")
        orders_since()
        command = [sys.executable, str(script), str(bench.folder), order, str(alerts // 5), *jobs]
        peer = json.loads(subprocess.check_output(command))
        if orders_since() != WARM_UP + alerts // 5:
            raise SystemExit(f"{name}: not every alert was ordered once")
        print(
            f"{name} {peer['version']}, {label}: {peer['rate']:.0f} alerts/s, "
            f"{peer['cpu_ms']:.1f} ms of CPU each, {peer['peak_mib']:.0f} MiB"
        )
        peaks[name] = peer["peak_mib"]
        return float(peer["rate"])

    peaks: dict[str, float] = {}
    langgraph = rate_of_peer("LangGraph", "1 job")
    dbos_alone = rate_of_peer("DBOS", "1 job", "1")
    dbos = rate_of_peer("DBOS", f"{DEFAULT_JOBS} jobs", str(DEFAULT_JOBS))

    def against_langgraph(cost: Cost, target: int | None = None) -> None:
        ratio = alerts / cost.seconds / langgraph
        said = f"{ratio:.1f} times the rate of LangGraph's one job"
        if target:
            judge(f"{said} (target {target})", ratio >= target)
        else:
            note(said)

    usual = run_all(f"built-in, the default of {DEFAULT_JOBS} jobs", alerts)
    against_langgraph(usual, 20)
    note(f"{alerts / usual.seconds / dbos:.1f} times the rate of DBOS with as many jobs")
    judge(f"{usual.peak_mib:.0f} MiB at the peak (target 50)", usual.peak_mib <= 50)
    share = usual.peak_mib / peaks["LangGraph"]
    judge(f"{share:.2f} of LangGraph's memory (target 0.5)", share <= 0.5)

    floor = bench.floor("commits", bench.folder, order)["ms"]
    alone = run_all("built-in, 1 job", alerts, "--jobs", "1")
    against_langgraph(alone)
    note(f"{alerts / alone.seconds / dbos_alone:.1f} times the rate of DBOS's one job")
    each = alone.seconds / alerts * 1e3
    judge(
        f"{each:.2f} ms each, {each / floor:.1f} times the floor of {floor:.2f} ms (target 4)",
        each <= 4 * floor,
    )

    small = run_all("built-in, 32 jobs", alerts, "--jobs", "32")
    against_langgraph(small, 20)
    share = small.peak_mib / peaks["LangGraph"]
    judge(f"{share:.2f} of LangGraph's memory (target 0.5)", share <= 0.5)

    model = f"model: {{url: '{url}/v1', name: scripted, mode: react}}\n"
    for jobs in ("4", "32"):
        against_langgraph(run_all(f"react, {jobs} jobs", alerts, "--jobs", jobs, model=model), 5)

    large = run_all("ten times the alerts, 32 jobs", 10 * alerts, "--jobs", "32")
    time, memory = large.seconds / small.seconds, large.peak_mib / small.peak_mib
    judge(
        f"{time:.1f} times the time, {memory:.1f} times the memory (target 10)",
        max(time, memory) <= 10,
    )


def note(figure: str) -> None:
    """A figure that has no target, in line with those that have one."""
    print(f"{'':11}{figure}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="the signalbox program")
    parser.add_argument("counterparts", type=Path, help="the program of counterparts.rs")
    parser.add_argument("--alerts", type=int, default=ALERTS)
    parser.add_argument("--folder", type=Path, help="where to work; it should be on a real disk")
    options = parser.parse_args()
    if options.alerts < 5:
        parser.error("--alerts must be at least 5")
    programs = str(options.binary.resolve()), str(options.counterparts.resolve())
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        measure(Bench(*programs, Path(folder).resolve()), options.alerts)


if __name__ == "__main__":
    main()
