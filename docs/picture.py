#!/usr/bin/env python3
"""Films the README's animation from the real console. Needs tmux, Pillow and the DejaVu fonts.

python3 docs/picture.py target/release/signalbox assets/console.gif
"""

from __future__ import annotations

import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache

from PIL import Image, ImageColor, ImageDraw, ImageFont

COLUMNS, ROWS = 120, 36
# At this size the font's box-drawing characters reach the edges of a cell, so lines join.
FONT_SIZE, CELL_WIDTH, CELL_HEIGHT, BASELINE = 20, 12, 23, 18
MARGIN = 12
PAPER, INK = "#14171f", "#d8dee9"
# So few shades of each ink keep the file small.
SHADES = 6
FRAME_MS = 80
PATIENCE = 60
# The overview's chart spans at least a minute, so the plant runs that long to fill it.
PLANT_SECONDS = 62
TMUX = ["tmux", "-u", "-f", os.devnull, "-L", f"signalbox-picture-{os.getpid()}"]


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


def cells(screen: str) -> Iterator[tuple[int, int, str, Style]]:
    """Column, row, character and style of each cell in `tmux capture-pane -e` output."""
    style = Style()
    for row, line in enumerate(screen.splitlines()):
        column = 0
        for parameters, character in re.findall(r"\x1b\[([\d;]*)m|(.)", line):
            if character:
                yield column, row, character, style
                column += 1
            else:
                style = restyled(style, parameters)


@cache
def tile(character: str, style: Style) -> Image.Image:
    is_braille = "\u2800" <= character <= "\u28ff"
    family = "DejaVuSans" if is_braille else "DejaVuSansMono"
    font = ImageFont.truetype(f"{family}{'-Bold' if style.bold else ''}.ttf", FONT_SIZE)
    mask = Image.new("L", (CELL_WIDTH, CELL_HEIGHT))
    ImageDraw.Draw(mask).text((0, BASELINE), character, fill=255, font=font, anchor="ls")
    step = 255 / (SHADES - 1)
    strength = 0.45 if style.dim else 1
    mask = mask.point([round(round(level * strength / step) * step) for level in range(256)])
    ink, paper = (style.paper, style.ink) if style.reverse else (style.ink, style.paper)
    image = Image.new("RGB", mask.size, paper)
    image.paste(ImageColor.getrgb(ink), mask=mask)
    return image


def draw(screen: str) -> Image.Image:
    grid = list(cells(screen))
    size = (COLUMNS * CELL_WIDTH + 2 * MARGIN, ROWS * CELL_HEIGHT + 2 * MARGIN)
    image = Image.new("RGB", size, grid[-1][3].paper)
    for column, row, character, style in grid:
        corner = (MARGIN + column * CELL_WIDTH, MARGIN + row * CELL_HEIGHT)
        image.paste(tile(character, style), corner)
    return image


def tmux(*arguments: str) -> str:
    return subprocess.run(
        [*TMUX, *arguments], capture_output=True, encoding="utf-8", check=True
    ).stdout


@dataclass
class Console:
    """A console in a tmux session, and each screen filmed of it with its milliseconds."""

    session: str
    frames: list[tuple[str, int]] = field(default_factory=list)

    def start(self, binary: str, *options: str) -> None:
        environment = ["env", "-u", "NO_COLOR", "COLORTERM=truecolor", "SIGNALBOX_ACTOR=desk1"]
        command = [*environment, binary, "--lang", "en", "demo", *options]
        tmux("new-session", "-d", "-s", self.session, "-x", str(COLUMNS), "-y", str(ROWS), *command)

    def press(self, key: str, until: str, filmed: bool = False) -> None:
        tmux("send-keys", "-t", self.session, key)
        self.wait_for(until, filmed)

    def wait_for(self, pattern: str, filmed: bool = False) -> None:
        deadline = time.monotonic() + PATIENCE
        while not re.search(pattern, screen := tmux("capture-pane", "-p", "-t", self.session)):
            if time.monotonic() > deadline:
                raise TimeoutError(f"{pattern!r} never appeared on:\n{screen}")
            if filmed:
                self.shoot(FRAME_MS)
            time.sleep(FRAME_MS / 1000)

    def shoot(self, milliseconds: int) -> None:
        screen = tmux("capture-pane", "-p", "-e", "-N", "-t", self.session)
        self.frames.append((screen, milliseconds))

    def hold(self, milliseconds: int) -> None:
        """Lets the panes catch up, and then dwells on the screen."""
        time.sleep(0.5)
        self.shoot(milliseconds)


def film_tour(tour: Console) -> None:
    preview, send, go_on = "to preview the call", "to send it", "to go on"
    tour.wait_for(go_on)
    for _ in ("the swap", "the rush"):
        tour.press("t", preview)
        tour.press("Enter", send)
        tour.press("y", go_on)

    tour.press("t", preview)
    tour.hold(2200)
    tour.press("Enter", send)
    tour.hold(2000)
    tour.press("y", go_on, filmed=True)
    tour.hold(2000)

    tour.press("t", "one line of SQL")
    tour.hold(2400)
    tour.press("t", "to take a new snapshot")
    tour.press("R", "route switched")
    tour.hold(2600)
    tour.press("Enter", send)
    tour.press("y", go_on)

    tour.press("t", "somebody insists")
    tour.press("t", "The gate refused it")
    tour.wait_for("So: supplier_expedite is not bound")
    tour.hold(3000)

    tour.press("t", preview)
    tour.hold(3400)


def main(binary: str, picture: str) -> None:
    tour, plant = Console("tour"), Console("plant")
    plant.start(binary, "--plant", "--auto", "--tick", "500ms")
    ripe = time.monotonic() + PLANT_SECONDS
    try:
        tour.start(binary, "--pace", "220ms")
        film_tour(tour)
        time.sleep(max(0, ripe - time.monotonic()))
        plant.press("9", r"\d+ opened")
        plant.hold(3400)
    finally:
        tmux("kill-server")

    screens, durations = zip(*tour.frames, *plant.frames, strict=True)
    first, *rest = map(draw, screens)
    first.save(picture, save_all=True, append_images=rest, duration=durations, loop=0)


if __name__ == "__main__":
    main(*sys.argv[1:])
