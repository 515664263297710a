"""The first `build` and `find_skills`, from a thousand materials to a million.

It makes a SQLite source in which each material has a supplier and a skill, every tenth a
substitute, and one in 200 an alert. It times the first `build`, then 5,000 calls of `find_skills`
as an MCP client sees them over stdio. Each call works out the bound skill and every near miss. The
floor for `build` reads the materials and their links through sqlx, and writes them with an index
for each column that a relation joins on.
"""

import json
import random
import statistics
import subprocess
import time
from pathlib import Path
from typing import Any

from harness import Bench, judge

SIZES = (1000, 100_000, 1_000_000)
MATERIALS_PER_ALERT = 200
CALLS = 5000


def find_skills(bench: Bench, workspace: Path, materials: int) -> list[float]:
    """Milliseconds for each call, as an MCP client sees them."""
    command = [bench.signalbox, "-C", str(workspace), "mcp"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:

        def request(method: str, params: dict[str, Any]) -> tuple[float, Any]:
            assert server.stdin and server.stdout
            line = (
                json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode()
                + b"\n"
            )
            started = time.perf_counter()
            server.stdin.write(line)
            server.stdin.flush()
            reply = server.stdout.readline()
            return (time.perf_counter() - started) * 1e3, json.loads(reply)["result"]

        client = {"name": "bench", "version": "1"}
        request(
            "initialize",
            {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client},
        )
        assert server.stdin
        server.stdin.write(b'{"jsonrpc": "2.0", "method": "notifications/initialized"}\n')
        chance, times = random.Random(0), []
        for _ in range(CALLS):
            # Those with an alert, whose skill applies and so is worked out in full.
            identity = {"sku": f"M{chance.randrange(0, materials, MATERIALS_PER_ALERT):07}"}
            arguments = {"object_type_id": "material", "instance_identities": [identity]}
            took, result = request("tools/call", {"name": "find_skills", "arguments": arguments})
            assert result["structuredContent"]["entries"][0]["skill_id"] == "standard_replenish", (
                result
            )
            times.append(took)
        return times


def measure(bench: Bench) -> None:
    builds, medians = [], []
    for materials in SIZES:
        workspace = bench.workspace(materials, materials // MATERIALS_PER_ALERT)
        builds.append(bench.run(workspace, "build"))
        times = find_skills(bench, workspace, materials)
        medians.append(statistics.median(times))
        p99, disk = (
            statistics.quantiles(times, n=100)[98],
            (workspace / ".signalbox/state.db").stat().st_size / 2**20,
        )
        print(
            f"{materials:,} materials: build {builds[-1].seconds:.2f} s in {builds[-1].peak_mib:.0f} MiB, "
            f"{disk:.0f} MiB of disk; find_skills median {medians[-1]:.2f} ms, p99 {p99:.2f} ms"
        )
    floor, (_, smaller, build) = bench.floor("copy", workspace), builds
    print("floors: reading {read_s:.1f} s, writing {write_s:.1f} s".format(**floor), end="; ")
    print(f"one indexed read {bench.floor('lookup', workspace)['ms']:.3f} ms")
    ratio = build.seconds / sum(floor.values())
    judge(f"build takes {ratio:.2f} times the floor (target 2)", ratio <= 2)
    judge(f"build takes {build.peak_mib:.0f} MiB (target 200)", build.peak_mib < 200)
    time_grew, memory_grew = build.seconds / smaller.seconds, build.peak_mib / smaller.peak_mib
    grew = f"{time_grew:.1f} times the time, {memory_grew:.1f} times the memory"
    judge(f"ten times the materials take {grew} (target 10)", max(time_grew, memory_grew) <= 10)
    judge(f"find_skills p99 {p99:.2f} ms (target 1)", p99 < 1)
    ratio = medians[-1] / medians[0]
    judge(f"find_skills costs {ratio:.2f} times what it does at 1,000 (target 2)", ratio <= 2)
