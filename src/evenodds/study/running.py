"""Runs the fits that a study still lacks, and gathers all of its results."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures.process import BrokenProcessPool
from itertools import chain, product

import joblib
import pandas as pd

from evenodds.auditing.metrics import METRICS
from evenodds.core.dataset import Dataset
from evenodds.errors import PassingError
from evenodds.study.design import StudyResults
from evenodds.study.ledger import Ledger
from evenodds.study.subject import Subject
from evenodds.study.trial import Record, Trial, run_in_worker, run_trial, trial_fingerprint

KEYS = ["dataset", "treatment", "repeat", "split"]

Finished = Iterable[tuple[Trial, list[Record]]]
# Runs trials on their data sets, and gives each one's records as it finishes.
Workers = Callable[[Mapping[str, Dataset], Sequence[Trial]], Finished]


def local_workers(jobs: int | None, data: Mapping[str, Dataset], trials: Sequence[Trial]) -> Finished:
    """A process for each of `jobs`, or else for each core."""
    count = min(jobs or joblib.cpu_count(), len(trials))
    # Workers of a study that was killed leave once they have been idle this long.
    with joblib.parallel_config("loky", inner_max_num_threads=1, idle_worker_timeout=10):
        pool = joblib.Parallel(count, return_as="generator_unordered", batch_size=1)
    try:
        yield from pool(joblib.delayed(run_in_worker)(data[t.dataset], t, trial_fingerprint()) for t in trials)
    except BrokenProcessPool as error:
        raise PassingError("A worker died, perhaps for lack of memory. Resume the study with fewer --jobs.") from error


def complete(
    subjects: Sequence[Subject], ledger: Ledger, workers: Workers, progress: Callable[[int, int], None]
) -> StudyResults:
    """Fit what the ledger lacks, saving each trial as it ends. `progress` is told the fits done and in all."""
    by_name, records = {subject.name: subject for subject in subjects}, ledger.records()
    # A missing result is tried again: its cause may have been the machine, such as a package not yet installed.
    finished = {key for key, record in records.items() if "missing" not in record}
    # The largest sets go first, so that no worker is left with a long trial at the end.
    trials = [trial for subject in sorted(subjects, key=lambda s: -len(s.data)) for trial in subject.trials(finished)]
    total = sum(len(subject.arms) * subject.repeats for subject in subjects)
    done = total - sum(len(trial.arms) for trial in trials)
    progress(done, total)

    tables = {subject.name: subject.data for subject in subjects if subject.image_stamp is None}
    shared_out = [trial for trial in trials if trial.dataset in tables]
    # Images are files on this machine, and their model takes the whole of it.
    here = ((trial, run_trial(by_name[trial.dataset].data, trial)) for trial in trials if trial.dataset not in tables)
    for trial, results in chain(workers(tables, shared_out) if shared_out else (), here):
        keys = [by_name[trial.dataset].key(arm, trial.repeat) for arm in trial.arms]
        new = dict(zip(keys, results, strict=True))
        ledger.add(new)
        records |= new
        done += len(results)
        progress(done, total)
    return _gather(subjects, records)


def _gather(subjects: Sequence[Subject], records: Mapping[str, Record]) -> StudyResults:
    metrics, groups = [], []
    for keys, record in _in_order(subjects, records):
        *_, split = keys
        measured = record.get(split, {"metrics": {}, "groups": []})  # a missing result has neither
        values = [measured["metrics"].get(name, float("nan")) for name in METRICS]
        notes = record.get("seconds", float("nan")), record.get("chosen", ""), record.get("missing", "")
        metrics.append([*keys, *values, *notes])
        groups += [[*keys, *group] for group in measured["groups"]]
    return StudyResults(
        pd.DataFrame(metrics, columns=[*KEYS, *METRICS, "seconds", "chosen", "missing"]),
        pd.DataFrame(groups, columns=[*KEYS, "group", "negatives", "positives", "fpr", "tpr"]),
        tuple(subject.name for subject in subjects if subject.image_stamp is not None),
    )


def _in_order(
    subjects: Sequence[Subject], records: Mapping[str, Record]
) -> Iterator[tuple[tuple[str, str, int, str], Record]]:
    for subject in subjects:
        for arm, repeat, split in product(subject.arms, range(subject.repeats), ("train", "test")):
            yield (subject.name, arm.name, repeat, split), records[subject.key(arm, repeat)]
