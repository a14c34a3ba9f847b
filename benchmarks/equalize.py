"""Equalized boosting beside fairlearn's ThresholdOptimizer and OxonFair: `python -m benchmarks.equalize`.

OxonFair is no development dependency: it is left out unless it is installed.
"""

import argparse
import logging
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd
from fairlearn.postprocessing import ThresholdOptimizer
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from benchmarks.timing import print_target
from evenodds import FairClassifier, base_model
from evenodds._support.arrays import Floats
from evenodds.auditing.metrics import Outcomes, measure
from evenodds.auditing.uncertainty import noise_floor
from evenodds.core.dataset import Dataset
from evenodds.core.groups import Cells
from evenodds.datasets import read_dataset, recipe
from evenodds.datasets.forms import paper_form
from evenodds.study.trial import held_out
from evenodds.training.stacking import deal_folds
from evenodds.treatments.training import TrainingSet

LARGE = ("adult", "default", "compas", "bank")
PARTS = {
    "inputs": LARGE,
    "withheld": LARGE,
    "small": ("german", "heart", "student-por", "student-mat"),
    "groups": ("adult-full", "bank"),
}
MANY_GROUPS = {"adult-full": ("sex", "race"), "bank": ("job",)}  # 10 and 12


def threshold_optimizer(scores: Floats, cells: Cells, new_scores: Floats, new: Cells) -> Any:
    passed_through = LogisticRegression()
    passed_through.coef_, passed_through.intercept_ = np.ones((1, 1)), np.zeros(1)
    passed_through.classes_ = np.arange(2)
    peer = ThresholdOptimizer(
        estimator=passed_through, constraints="equalized_odds", prefit=True, predict_method="decision_function"
    )
    peer.fit(scores[:, None], cells.labels, sensitive_features=cells.groups.codes)
    return peer.predict(new_scores[:, None], sensitive_features=new.groups.codes, random_state=0)


def oxonfair(scores: Floats, cells: Cells, new_scores: Floats, new: Cells) -> Any:
    from oxonfair import DataDict, FairPredictor
    from oxonfair import group_metrics as metrics

    def rows(scores: Floats, cells: Cells) -> Any:
        return DataDict(cells.labels, expit(np.column_stack([-scores, scores])), cells.groups.codes)

    # Its mean of the two gaps: a bound of 0.02 on the larger one often leaves it only a constant answer.
    peer = FairPredictor(None, rows(scores, cells))
    return peer.fit(metrics.accuracy, metrics.equalized_odds, 0.02).predict(rows(new_scores, new))


def one_split(data: Dataset, seed: int, split: int, peers: dict[str, Any]) -> list[dict[str, Any]]:
    is_test = held_out(data, np.random.default_rng([seed, split]))
    training, test = TrainingSet(data.take(~is_test), split), data.take(is_test)
    coded = training.encoder.code(test.features)
    plain = FairClassifier("boosting", "none").fit_training_set(training)
    equalized = FairClassifier("boosting", "reweighing", equalize=True).fit_training_set(training)
    new_scores = base_model.log_odds(plain.estimator_, coded)
    decisions = {"plain": new_scores > 0, "evenodds": equalized.scores_of(coded) > 0.5}
    if peers and equalized.stack_:
        # The peers set their thresholds on the same out-of-fold scores, so they lose no rows to a validation set.
        fold, scores = deal_folds(training), np.empty(len(training.data))
        for i, model in enumerate(equalized.stack_.models):
            scores[fold == i] = base_model.log_odds(model, training.coded[fold == i])
        decisions |= {name: peer(scores, training.data.cells, new_scores, test.cells) for name, peer in peers.items()}
    records = []
    for method, decided in decisions.items():
        outcomes = Outcomes(test.cells, np.asarray(decided, bool))
        floor = noise_floor(outcomes.selected, test.cells.counts)
        records.append({"method": method, "split": split, "floor": floor, **measure(outcomes)})
    return records


def run_part(part: str, seed: int, splits: int) -> pd.DataFrame:
    """Medians over the splits, by data set and method."""
    peers = {"ThresholdOptimizer": threshold_optimizer} if part in ("inputs", "groups") else {}
    if part == "inputs" and find_spec("oxonfair"):  # its search grows exponentially with the groups
        peers["OxonFair"] = oxonfair
    medians = {}
    for name in PARTS[part]:
        chosen = replace(recipe(name), sensitive=MANY_GROUPS[name]) if part == "groups" else recipe(name)
        data = paper_form(read_dataset(name), chosen, sensitive_as_features=part != "withheld")
        records = pd.DataFrame([row for split in range(splits) for row in one_split(data, seed, split, peers)])
        table = records.groupby("method", sort=False)[["accuracy", "balanced_accuracy", "eo_gap", "floor"]].median()
        table["excess"] = table["eo_gap"] - table["floor"]
        table["given_up"] = table["accuracy"]["plain"] - table["accuracy"]
        medians[name] = table
        print(f"{part}: {name}, {splits} splits\n{table.round(4).to_string(index_names=False)}\n", flush=True)
    return pd.concat(medians, names=["data"])


def print_targets(part: str, table: pd.DataFrame) -> None:
    def at_most(name: str, value: float, limit: float) -> None:
        print_target(name, f"{value:.4f}", f"at most {limit:.4f}", value <= limit)

    excess = table["excess"].xs("evenodds", level="method")
    if part == "inputs":
        given_up = table["given_up"].groupby("method").mean()
        peer = given_up.drop(["plain", "evenodds"]).idxmin()
        at_most("Mean excess over the noise floor", excess.mean(), 0.005)
        at_most("Largest excess", excess.max(), 0.02)
        at_most(f"Mean accuracy given up, against half of {peer}'s", given_up["evenodds"], given_up[peer] / 2)
    elif part == "withheld":
        at_most("Largest excess with the sensitive columns withheld, compas aside", excess.drop("compas").max(), 0.02)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--splits", type=int, default=3, help="the targets are for 30; fewer are mostly noise")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    logging.disable(logging.WARNING)  # OxonFair logs each split on which it settles for its nearest solution
    for part in args.parts:
        print_targets(part, run_part(part, args.seed, args.splits))


if __name__ == "__main__":
    main()
