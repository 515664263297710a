"""Ranks the substitutes given on stdin, and prints the best one with every score."""

import json
import sys
from fractions import Fraction
from typing import Any, NamedTuple


class Measure(NamedTuple):
    field: str
    label_en: str
    label_zh: str
    weight: Fraction
    higher_is_better: bool


MEASURES = (
    Measure("compat_score", "compatibility", "兼容性", Fraction("0.5"), True),
    Measure("lead_time_hours", "lead time", "交期", Fraction("0.3"), False),
    Measure("cost_delta_pct", "cost", "成本", Fraction("0.2"), False),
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


def note(sku: str, score: float, parts: tuple[Fraction, ...]) -> dict[str, str]:
    """How the score adds up, in English and in Chinese."""
    terms = [(f"{float(m.weight)} × {float(part):.2f}", m) for m, part in zip(MEASURES, parts)]
    english = " + ".join(f"{product} {m.label_en}" for product, m in terms)
    chinese = " + ".join(f"{product} {m.label_zh}" for product, m in terms)
    return {
        "en": f"{sku} scores {score:.2f} = {english}",
        "zh": f"{sku} 得分 {score:.2f} = {chinese}",
    }


def main() -> None:
    # Fractions, so that a tie is exact and goes to the key rather than to rounding.
    substitutes = json.load(sys.stdin, parse_float=Fraction, parse_int=Fraction)["substitutes"]
    if not substitutes:
        sys.exit("there is no substitute to score")
    ranking = []
    for substitute, parts in zip(substitutes, zip(*(scaled(measure, substitutes) for measure in MEASURES))):
        score = sum(measure.weight * part for measure, part in zip(MEASURES, parts))
        ranking.append((-score, substitute["sku"], note(substitute["sku"], float(score), parts)))
    ranking.sort(key=lambda entry: entry[:2])
    json.dump({"to_sku": ranking[0][1], "notes": [entry[2] for entry in ranking]}, sys.stdout)


if __name__ == "__main__":
    main()
