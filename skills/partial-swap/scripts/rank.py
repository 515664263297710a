"""Ranks the substitutes given on stdin, and prints the best one with every score."""

import json
import sys
from fractions import Fraction
from typing import Any, NamedTuple


class Measure(NamedTuple):
    field: str
    label: str
    weight: Fraction
    higher_is_better: bool


MEASURES = (
    Measure("compat_score", "compatibility", Fraction("0.5"), True),
    Measure("lead_time_hours", "lead time", Fraction("0.3"), False),
    Measure("cost_delta_pct", "cost", Fraction("0.2"), False),
)


def scaled(measure: Measure, substitutes: list[dict[str, Any]]) -> list[Fraction]:
    """Each substitute's value, from 0 for the worst to 1 for the best. A blank is the worst."""
    sign = 1 if measure.higher_is_better else -1
    cells = (substitute.get(measure.field) for substitute in substitutes)
    values = [sign * cell if isinstance(cell, Fraction) else None for cell in cells]
    known = [value for value in values if value is not None]

    def scale(value: Fraction) -> Fraction:
        worst, best = min(known), max(known)
        return Fraction(1) if worst == best else (value - worst) / (best - worst)

    return [Fraction(0) if value is None else scale(value) for value in values]


def main() -> None:
    # Fractions, so that a tie is exact and goes to the key rather than to rounding.
    substitutes = json.load(sys.stdin, parse_float=Fraction, parse_int=Fraction)["substitutes"]
    if not substitutes:
        sys.exit("there is no substitute to score")
    ranking = []
    for substitute, parts in zip(substitutes, zip(*(scaled(measure, substitutes) for measure in MEASURES))):
        score = sum(measure.weight * part for measure, part in zip(MEASURES, parts))
        terms = " + ".join(f"{float(m.weight)} × {float(part):.2f} {m.label}" for m, part in zip(MEASURES, parts))
        ranking.append((-score, substitute["sku"], f"{substitute['sku']} scores {float(score):.2f} = {terms}"))
    ranking.sort()
    json.dump({"to_sku": ranking[0][1], "notes": [note for _, _, note in ranking]}, sys.stdout)


if __name__ == "__main__":
    main()
