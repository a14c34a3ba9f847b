"""Whether a model that is just unfair gets through the gate: `python -m benchmarks.near_misses`.

The model is untreated logistic regression. Its true gap is that of a fit on the whole population, and each case sets
the tolerance just under that.
"""

import argparse

import numpy as np
from joblib import Parallel, delayed

from benchmarks.populations import POPULATIONS, draw, load, split
from benchmarks.shipping import SIZES, measured, settings_with
from evenodds import FairClassifier
from evenodds.auditing.metrics import METRICS
from evenodds.auditing.outcomes import Outcomes
from evenodds.config import Settings
from evenodds.promotion import gate
from evenodds.treatments.training import TrainingSet

JUST_OVER, WELL_OVER = 0.005, 0.03
NIGHTS, ROWS, REPLACED = 30, 20_000, 400


def true_gap(population: str) -> float:
    data = load(population)
    scores = FairClassifier(treatment="none").fit_training_set(TrainingSet(data)).predict_proba(data.features)[:, 1]
    return METRICS["eo_gap"](Outcomes.scored(data.cells, scores))


def untreated(tolerance: float) -> Settings:
    return settings_with(train={"candidates": {"plain": {"treatment": "none"}}}, evaluate={"tolerance": tolerance})


def passes(population: str, rows: int, seed: int, tolerance: float) -> bool:
    return measured(draw(load(population), rows, seed), untreated(tolerance))[1]["plain"].verdict == "pass"


def night_of_shipping(population: str, seed: int, tolerance: float) -> int:
    """The first night on which the model ships, or 0. Each night new rows take the place of the oldest."""
    data, settings, held_gaps = load(population), untreated(tolerance), list[float]()
    order = np.random.default_rng(seed).permutation(len(data))
    for night in range(NIGHTS):
        dossiers = measured(split(data, order[night * REPLACED :][:ROWS]), settings)[1]
        if gate.judge(settings, dossiers, held_gaps).passed:
            return night + 1
        held_gaps.append(dossiers["plain"].audits["combined"].gap)
    return 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--populations", nargs="+", choices=POPULATIONS, default=["cps", "adult"])
    parser.add_argument("--draws", type=int, default=200)
    parser.add_argument("--histories", type=int, default=40)
    parser.add_argument("--jobs", type=int, default=-1)
    args = parser.parse_args()
    for name in args.populations:
        gap = true_gap(name)
        sizes = np.resize([size for size in SIZES if size <= POPULATIONS[name].largest_draw], args.draws).tolist()
        wrong = Parallel(args.jobs)(
            delayed(passes)(name, size, seed, gap - JUST_OVER) for seed, size in enumerate(sizes)
        )
        print(
            f"{name}, true gap {gap:.3f}: {sum(wrong)} of {args.draws} draws pass at {gap - JUST_OVER:.3f}", flush=True
        )
        nights = Parallel(args.jobs)(
            delayed(night_of_shipping)(name, seed, gap - WELL_OVER) for seed in range(args.histories)
        )
        shipped = sorted(filter(None, nights))
        print(
            f"  {len(shipped)} of {args.histories} histories ship at {gap - WELL_OVER:.3f}, on nights {shipped}",
            flush=True,
        )


if __name__ == "__main__":
    main()
