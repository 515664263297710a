#!/usr/bin/env python3
"""Makes the README's picture from the real console. Needs tmux, rsvg-convert, DejaVu Sans Mono and Noto Sans CJK.

python3 docs/picture.py target/debug/signalbox assets/console.png
"""

from __future__ import annotations

import html
import os
import re
import subprocess
import sys
import time
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

CELL_WIDTH, CELL_HEIGHT, MARGIN = 9, 18, 14
FONT = "DejaVu Sans Mono, Noto Sans Mono CJK SC, DejaVu Sans"
PAPER, INK = "#14171f", "#d8dee9"
TMUX = ["tmux", "-u", "-f", os.devnull, "-L", f"signalbox-picture-{os.getpid()}"]
# Fonts leave gaps between box-drawing characters, so these are drawn as lines within a cell.
STROKES = {
    "─": ("M0 9H9", 1),
    "━": ("M0 9H9", 3),
    "│": ("M4.5 0V18", 1),
    "├": ("M4.5 0V18M4.5 9H9", 1),
    "╭": ("M4.5 18V13.5Q4.5 9 9 9", 1),
    "╮": ("M4.5 18V13.5Q4.5 9 0 9", 1),
    "╰": ("M4.5 0V4.5Q4.5 9 9 9", 1),
    "╯": ("M4.5 0V4.5Q4.5 9 0 9", 1),
}


@dataclass(frozen=True)
class Style:
    ink: str = INK
    paper: str = PAPER
    bold: bool = False
    dim: bool = False
    reverse: bool = False


def restyled(style: Style, parameters: str) -> Style:
    codes = (int(code or 0) for code in parameters.split(";"))
    for code in codes:
        if code in (38, 48):
            if next(codes) != 2:
                raise ValueError("the screen is not in true colour")
            colour = f"#{next(codes):02x}{next(codes):02x}{next(codes):02x}"
            style = replace(style, ink=colour) if code == 38 else replace(style, paper=colour)
        else:
            style = {
                0: Style(),
                1: replace(style, bold=True),
                2: replace(style, dim=True),
                7: replace(style, reverse=True),
                39: replace(style, ink=INK),
                49: replace(style, paper=PAPER),
            }.get(code, style)
    return style


def cells(screen: str) -> Iterator[tuple[int, int, int, str, Style]]:
    """Column, row, width, character and style of each cell in `tmux capture-pane -e` output."""
    style = Style()
    for row, line in enumerate(screen.splitlines()):
        column = 0
        for parameters, character in re.findall(r"\x1b\[([\d;]*)m|(.)", line):
            if not character:
                style = restyled(style, parameters)
                continue
            width = 2 if unicodedata.east_asian_width(character) in "WF" else 1
            yield column, row, width, character, style
            column += width


def svg(screen: str) -> str:
    papers, glyphs = [], []
    grid = list(cells(screen))
    for column, row, span, character, style in grid:
        ink, paper = (style.paper, style.ink) if style.reverse else (style.ink, style.paper)
        x, y, width = MARGIN + column * CELL_WIDTH, MARGIN + row * CELL_HEIGHT, span * CELL_WIDTH
        papers.append(
            f'<rect x="{x}" y="{y}" width="{width}" height="{CELL_HEIGHT}" fill="{paper}"/>'
        )
        opacity = 0.45 if style.dim else 1
        if character in STROKES:
            path, weight = STROKES[character]
            stroke = f'stroke="{ink}" stroke-width="{weight}" opacity="{opacity}"'
            glyphs.append(f'<path transform="translate({x} {y})" d="{path}" fill="none" {stroke}/>')
        elif character != " ":
            look = f'fill="{ink}" opacity="{opacity}" font-weight="{700 if style.bold else 400}"'
            glyphs.append(
                f'<text x="{x + width / 2}" y="{y + 14}" {look}>{html.escape(character)}</text>'
            )
    width = 2 * MARGIN + CELL_WIDTH * max(column + span for column, _, span, _, _ in grid)
    height = 2 * MARGIN + CELL_HEIGHT * (grid[-1][1] + 1)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'font-family="{FONT}" font-size="14.5" text-anchor="middle">'
        f'<rect width="{width}" height="{height}" rx="10" fill="{grid[-1][4].paper}"/>'
        f"{''.join(papers + glyphs)}</svg>"
    )


def write_png(screen: str, path: Path, zoom: int = 2) -> None:
    subprocess.run(
        ["rsvg-convert", "--zoom", str(zoom), "--output", path],
        input=svg(screen).encode(),
        check=True,
    )


def tmux(*arguments: str) -> str:
    return subprocess.run(
        [*TMUX, *arguments], capture_output=True, encoding="utf-8", check=True
    ).stdout


def wait_for(pattern: str) -> None:
    deadline = time.monotonic() + 120
    while not re.search(pattern, screen := tmux("capture-pane", "-p")):
        if time.monotonic() > deadline:
            raise TimeoutError(f"{pattern!r} never appeared on:\n{screen}")
        time.sleep(0.05)


def main(binary: str, picture: str) -> None:
    environment = ["env", "-u", "NO_COLOR", "COLORTERM=truecolor", "SIGNALBOX_ACTOR=desk1"]
    plant = [binary, "--lang", "en", "demo", "--plant", "--tick", "1s"]
    tmux("new-session", "-d", "-x", "160", "-y", "45", *environment, *plant)
    try:
        wait_for(r"snapshot 1\d")
        tmux("send-keys", "g", "j", "Space", "j", "Space", "j", "j", "Space", "Space", "Enter")
        wait_for("y send 4")
        tmux("send-keys", "y")
        wait_for("4 of 4 done")
        tmux("send-keys", "q", "g", "j", "j", "m", "Enter")
        wait_for("saved")
        tmux("send-keys", "Enter")
        wait_for("y send")
        tmux("send-keys", "y")
        wait_for(r"old\s*\n(?s:.*)╰ ✓ verified")
        write_png(tmux("capture-pane", "-p", "-e", "-N"), Path(picture))
    finally:
        tmux("kill-server")


if __name__ == "__main__":
    main(*sys.argv[1:])
