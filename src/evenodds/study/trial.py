"""One split of one data set, and the arms fitted and measured on it. This is all that a worker runs."""

import hashlib
import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import ThreadpoolController

import evenodds
from evenodds._support.arrays import Bools, Matrix
from evenodds.auditing.metrics import Outcomes, measure
from evenodds.core.dataset import Dataset
from evenodds.errors import InputError
from evenodds.models import make_model
from evenodds.study.design import Arm
from evenodds.training.base_model import input_form
from evenodds.training.classifier import FairClassifier
from evenodds.treatments import parse_chain
from evenodds.treatments.training import Form, TrainingSet

TEST_SHARE = 0.3
_DECIMALS = 8  # later digits differ between processors

# One arm's result, as JSON: `seconds`, `chosen`, and for each split its `metrics` and `groups`; or else `missing`.
Record = dict[str, Any]


@dataclass(frozen=True)
class Trial:
    dataset: str
    repeat: int
    arms: tuple[Arm, ...]
    seed: int = 0
    test_rows: int = 0  # a fixed test set of this many last rows, in place of a random one


@cache
def code_fingerprint() -> str:
    """A hash of the library, so that results of different code are never mixed."""
    package = Path(evenodds.__file__).parent
    # These change no result, and an editable install keeps two of them elsewhere.
    files = sorted(f for f in package.rglob("*.py") if f.relative_to(package).parts[0] not in ("cli", "flows", "tasks"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def held_out(data: Dataset, rng: np.random.Generator) -> Bools:
    """A random 30% of each group × label cell. Rows that share an id stay together, in their first row's cell."""
    units = pd.factorize(data.features.index, use_na_sentinel=False)[0]
    cells = data.cells.codes[np.unique(units, return_index=True)[1]]
    counts = np.bincount(cells)
    shuffled = rng.permutation(len(cells))
    shuffled = shuffled[np.argsort(cells[shuffled].astype(np.int16), kind="stable")]
    is_test = np.empty(len(cells), bool)
    is_test[shuffled] = np.arange(len(cells)) < np.repeat(
        counts.cumsum() - counts + (TEST_SHARE * counts).round(), counts
    )
    return is_test[units]


def run_trial(data: Dataset, trial: Trial) -> list[Record]:
    """One record per arm. An arm that cannot be fitted on this split gets the reason in place of results."""
    rng = np.random.default_rng([trial.seed, trial.repeat])
    is_test = np.arange(len(data)) >= len(data) - trial.test_rows if trial.test_rows else held_out(data, rng)
    split = _Split(TrainingSet(data.take(~is_test), int(rng.integers(2**31))), data.take(is_test))
    records: list[Record] = []
    for arm in trial.arms:
        try:
            records.append(split.run(arm))
        except ValueError as error:  # InputError, and scikit-learn's refusals
            records.append({"missing": str(error) or repr(error)})
    return records


def run_in_worker(data: Dataset, trial: Trial, fingerprint: str) -> tuple[Trial, list[Record]]:
    """Run on one thread, which keeps every sum in the same order however many cores the worker has."""
    if fingerprint != code_fingerprint():
        raise InputError("A worker runs different evenodds code from this command. Install the same version on both.")
    with _thread_pools().limit(limits=1):
        return trial, run_trial(data, trial)


_thread_pools: Callable[[], ThreadpoolController] = cache(ThreadpoolController)


class _Split:
    """Encodes and treats its rows once for all arms, yet charges every arm the time of the treatments it uses."""

    def __init__(self, training: TrainingSet, test: Dataset) -> None:
        self.training, self.test = training, test
        self._matrices: dict[Form, tuple[Matrix, Matrix]] = {}
        self._seconds: dict[str, float] = {}

    def run(self, arm: Arm) -> Record:
        estimator = make_model(arm.model, dict(arm.options))
        form = input_form(estimator)
        matrices = self._encoded(form)
        # Equalizing treats each of its folds instead, and a model of raw rows may refuse the treatment.
        treating = 0.0 if arm.equalize or form == "raw" else self._treating_seconds(parse_chain(arm.treatment)[0])
        start = time.perf_counter()
        model = FairClassifier(estimator, arm.treatment, arm.equalize).fit_training_set(self.training)
        record: Record = {"seconds": treating + time.perf_counter() - start}
        if chosen := getattr(model.estimator_, "best_params_", None):
            record["chosen"] = json.dumps(chosen, default=float)
        for name, data, matrix in zip(("train", "test"), (self.training.data, self.test), matrices, strict=True):
            scores = model.scores_of(matrix)
            outcomes = Outcomes(data.cells, scores > 0.5, scores)
            per_group = zip(data.cells.groups.names, data.cells.counts.tolist(), outcomes.rates.tolist(), strict=True)
            groups = [[group, *counts, *rates] for group, counts, rates in per_group]
            metrics = {metric: round(value, _DECIMALS) for metric, value in measure(outcomes).items()}
            record[name] = {"metrics": metrics, "groups": groups}
        return record

    def _encoded(self, form: Form) -> tuple[Matrix, Matrix]:
        if form not in self._matrices:
            test: Matrix = self.test.features
            if form != "raw":
                test = self.training.encoder.code(test)
            if form == "expanded":
                test = self.training.encoder.expand(test)
            self._matrices[form] = self.training.matrix(self.training.treat("none"), form), test
        return self._matrices[form]

    def _treating_seconds(self, steps: tuple[str, ...]) -> float:
        chains = ["+".join(steps[: i + 1]) for i in range(len(steps))]
        for chain in chains:
            if chain not in self._seconds:
                start = time.perf_counter()
                self.training.treat(chain)
                self._seconds[chain] = time.perf_counter() - start
        return sum(self._seconds[chain] for chain in chains)
