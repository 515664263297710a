"""Times the console in a pseudo-terminal, with 100,000 open alerts. Linux only: it reads /proc.

Key to frame is the frame that moves the cursor. The new row's candidates and trace follow in a
later frame.
"""

from __future__ import annotations

import argparse
import fcntl
import os
import pty
import random
import select
import statistics
import struct
import subprocess
import tempfile
import termios
import time
from pathlib import Path

from harness import resident_mib

# Every frame ends by hiding the cursor.
END_OF_FRAME = b"\x1b[?25l"
QUIET_SECONDS = 0.05
DOWN, UP, PAGE_DOWN, MARK = b"j", b"k", b"\x1b[6~", b" "


class Console:
    def __init__(self, command: list[str]) -> None:
        self.terminal, side = pty.openpty()
        fcntl.ioctl(side, termios.TIOCSWINSZ, struct.pack("HHHH", 45, 160, 0, 0))
        environment = {**os.environ, "TERM": "xterm-256color", "COLORTERM": "truecolor"}
        self.started = time.perf_counter()
        self.process = subprocess.Popen(
            [*command, "--lang", "en"],
            stdin=side,
            stdout=side,
            stderr=side,
            env=environment,
            start_new_session=True,
        )
        os.close(side)

    def frame_with(self, text: bytes = b"") -> float:
        """When the next frame that draws `text` has arrived whole."""
        output, deadline = b"", time.perf_counter() + 30
        while text not in output or END_OF_FRAME not in output[output.index(text) :]:
            left = max(deadline - time.perf_counter(), 0)
            if not select.select([self.terminal], [], [], left)[0]:
                raise TimeoutError(f"no frame drew {text!r}")
            output += os.read(self.terminal, 1 << 16)
        return time.perf_counter()

    def settle(self, seconds: float = QUIET_SECONDS) -> None:
        while select.select([self.terminal], [], [], seconds)[0]:
            os.read(self.terminal, 1 << 16)

    def press(self, key: bytes, expect: bytes = b"") -> float:
        """Seconds to the frame. The screen is at rest before, so the frame is this key's."""
        self.settle()
        pressed = time.perf_counter()
        os.write(self.terminal, key)
        return self.frame_with(expect) - pressed

    def cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def close(self) -> None:
        os.write(self.terminal, b"q")
        self.process.wait(30)
        os.close(self.terminal)


def make_workspace(binary: Path, workspace: Path, alerts: int) -> None:
    subprocess.run([binary, "init", workspace], check=True, stdout=subprocess.DEVNULL)
    levels = random.Random(1)
    rows = (
        f"MAT-{n:06},Part {n},{levels.randrange(1, 100)},100,SUP-3,standard_replenish\n"
        for n in range(alerts - 1)
    )
    header = "sku,name,current_stock,safety_stock,supplier_id,bound_skill_id\n"
    last = "ZZZ,@@@@@@,99.9,100,SUP-3,standard_replenish\n"
    (workspace / "assets/data/materials.csv").write_text(header + "".join(rows) + last)
    (workspace / "assets/data/substitutes.csv").unlink()
    subprocess.run([binary, "-C", workspace, "build"], check=True, stdout=subprocess.DEVNULL)


def report(what: str, seconds: list[float]) -> None:
    ordered = sorted(1000 * value for value in seconds)
    p99 = f"  p99 {ordered[len(ordered) * 99 // 100]:.1f} ms" if len(ordered) >= 100 else ""
    print(
        f"{what:<28} n={len(ordered):<5} median {statistics.median(ordered):.1f} ms{p99}  max {ordered[-1]:.1f} ms"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--alerts", type=int, default=100_000)
    parser.add_argument("--keys", type=int, default=1000)
    parser.add_argument("--idle", type=float, default=60, help="seconds")
    parser.add_argument(
        "--orders", action="store_true", help="order for every alert, and time the Orders view"
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        workspace = Path(folder) / "plant"
        make_workspace(options.binary, workspace, options.alerts)
        if options.orders:
            order = [options.binary, "-C", workspace, "--json", "run", "--all", "--jobs", "32"]
            subprocess.run(order, check=True, stdout=subprocess.DEVNULL)

        starts = []
        for _ in range(10):
            console = Console([str(options.binary), "-C", str(workspace)])
            starts.append(console.frame_with(b"MAT-") - console.started)
            console.close()
        report("start to a frame of alerts", starts)

        console = Console([str(options.binary), "-C", str(workspace)])
        console.frame_with(b"MAT-")
        if options.orders:
            console.settle(1)
            report("open the Orders view", [console.press(b"0", b"SUPPLIER")])
        weights = [5, 2, 2, 0 if options.orders else 1]
        keys = random.Random(1).choices([DOWN, UP, PAGE_DOWN, MARK], weights, k=options.keys)
        report("key to frame", [console.press(key) for key in keys])

        jumps = []
        for _ in range(10):
            console.press(b"g")
            console.settle(0.5)
            jumps.append(console.press(b"G", b"@@@@@@"))
        report("jump to the last row", jumps)

        console.settle(1)
        before, since = console.cpu_seconds(), time.perf_counter()
        while time.perf_counter() - since < options.idle:
            console.settle(1)
        share = (console.cpu_seconds() - before) / (time.perf_counter() - since)
        print(
            f"{'idle':<28} {100 * share:.2f}% of a core, {resident_mib(console.process.pid):.0f} MiB resident"
        )
        console.close()


if __name__ == "__main__":
    main()
