"""A workspace that has a bill of materials, a schedule and open orders."""

import shutil
import subprocess
from pathlib import Path

from year_ways import edit

FACTORY = Path(__file__).parent.parent / "assets/factory"
CONFIG = "config/signalbox.yaml"


def furnish(signalbox: str | Path, root: Path) -> str:
    """It does not look ahead yet. Gives the statements that make its tables."""
    subprocess.run([signalbox, "init", root], check=True, stdout=subprocess.DEVNULL)
    shutil.copytree(FACTORY / "bkn", root / "bkn", dirs_exist_ok=True)
    edit(root / CONFIG, r"  seed: .*\n", "")
    (root / ".signalbox").mkdir()
    return (root / "assets/schema.sql").read_text() + (FACTORY / "schema.sql").read_text()


def look_ahead(root: Path, when: str) -> None:
    edit(root / CONFIG, r"when: .*", f"when: {when}")
    with (root / CONFIG).open("a") as config:
        config.write((FACTORY / "projection.yaml").read_text().replace("45d", "90d"))
