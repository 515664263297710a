"""`run --all` against LangGraph, and against the floor of two commits and a call."""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from harness import Bench, Cost, judge

ALERTS = 5000


def measure(bench: Bench) -> None:
    with subprocess.Popen([bench.counterparts, "serve"], stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout
            against(bench, json.loads(server.stdout.readline())["url"])
        finally:
            server.terminate()


def against(bench: Bench, url: str) -> None:
    def orders_since() -> int:
        return int(build_opener(ProxyHandler({})).open(f"{url}/orders").read())

    def run_all(label: str, alerts: int, *flags: str, model: str = "") -> Cost:
        workspace = bench.workspace(
            alerts, alerts, f"backends: {{default: {{url: '{url}'}}}}\n{model}"
        )
        bench.run(workspace, "build")
        orders_since()
        cost = bench.run(workspace, "run", "--all", *flags)
        with cost.output.open() as lines:
            verified = sum(json.loads(line)["outcome"] == "verified" for line in lines)
        if not verified == orders_since() == alerts:
            raise SystemExit(f"{label}: not every alert was ordered once")
        disk = (workspace / ".signalbox/state.db").stat().st_size / 1024 / alerts
        print(
            f"{label}: {alerts / cost.seconds:.0f} alerts/s, {cost.cpu_seconds / alerts * 1e3:.2f} ms of CPU "
            f"and {disk:.1f} KiB of disk each, {cost.peak_mib:.0f} MiB"
        )
        shutil.rmtree(workspace)
        return cost

    order = f"{url}/procurement/order"
    command = [
        sys.executable,
        str(Path(__file__).with_name("langgraph_peer.py")),
        str(bench.folder),
        order,
    ]
    peer = json.loads(subprocess.check_output(command))
    print(
        "LangGraph {version}: {rate:.0f} alerts/s, {cpu_ms:.1f} ms of CPU each, {peak_mib:.0f} MiB".format(
            **peer
        )
    )

    def against_peer(cost: Cost, times: int) -> None:
        ratio = ALERTS / cost.seconds / peer["rate"]
        judge(f"{ratio:.1f} times the peer's rate (target {times})", ratio >= times)

    def with_jobs(label: str, *flags: str) -> Cost:
        cost = run_all(label, ALERTS, *flags)
        against_peer(cost, 20)
        share = cost.peak_mib / peer["peak_mib"]
        judge(f"{share:.2f} of its memory (target 0.5)", share <= 0.5)
        return cost

    with_jobs("built-in, the default of 4 jobs")
    small = with_jobs("built-in, 32 jobs", "--jobs", "32")

    floor = bench.floor("commits", bench.folder, order)["ms"]
    alone = run_all("built-in, 1 job", ALERTS, "--jobs", "1").seconds / ALERTS * 1e3
    judge(
        f"{alone:.2f} ms each, {alone / floor:.1f} times the floor of {floor:.2f} ms (target 4)",
        alone <= 4 * floor,
    )

    model = f"model: {{url: '{url}/v1', name: scripted, mode: react}}\n"
    for jobs in ("4", "32"):
        against_peer(run_all(f"react, {jobs} jobs", ALERTS, "--jobs", jobs, model=model), 5)

    large = run_all("ten times the alerts, 32 jobs", 10 * ALERTS, "--jobs", "32")
    time, memory = large.seconds / small.seconds, large.peak_mib / small.peak_mib
    judge(
        f"{time:.1f} times the time, {memory:.1f} times the memory (target 10)",
        max(time, memory) <= 10,
    )
