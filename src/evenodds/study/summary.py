"""A study's repeats, reduced to ranks, medians and interquartile ranges."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from evenodds.ranking import rank

HIGHER_IS_BETTER = {"accuracy", "balanced_accuracy", "precision", "recall", "auc", "impact_ratio"}


def summarise(metrics: pd.DataFrame, names: Sequence[str], split: str = "test") -> pd.DataFrame:
    """A row per data set, metric and treatment: its rank there, median, IQR and count of measured repeats."""
    rows = []
    for dataset, results in metrics[metrics["split"] == split].groupby("dataset", sort=False):
        positions = results.groupby("treatment", sort=False).indices
        for name in names:
            values = results[name].to_numpy()
            samples = {treatment: values[positions[treatment]] for treatment in results["treatment"].unique()}
            ranks = rank(samples, higher_is_better=name in HIGHER_IS_BETTER)
            for treatment, sample in samples.items():
                measured = sample[~np.isnan(sample)]
                low, median, high = np.percentile(measured, [25, 50, 75]) if len(measured) else [np.nan] * 3
                rows.append([dataset, treatment, name, ranks.get(treatment), median, high - low, len(measured)])
    columns = ["dataset", "treatment", "metric", "rank", "median", "iqr", "repeats"]
    return pd.DataFrame(rows, columns=columns).astype({"rank": "Int64"})


def readable(summary: pd.DataFrame, by: str, ranked: bool = True) -> pd.DataFrame:
    """A row for each value of `by` and a column per metric, with cells such as `r0: 0.85 (0.01)`."""
    most = summary.groupby("dataset")["repeats"].transform("max")
    table: dict[str, dict[str, str]] = {}
    for row, repeats in zip(summary.to_dict("records"), most, strict=True):
        digits = 3 if row["metric"] == "seconds" else 2
        text = f"{row['median']:.{digits}f} ({row['iqr']:.{digits}f})"
        text = (f"r{row['rank']}: " if ranked else "") + text + (f" n={row['repeats']}" * (row["repeats"] < repeats))
        table.setdefault(row[by], {by: row[by]})[row["metric"]] = text if row["repeats"] else "missing"
    return pd.DataFrame(table.values())


def missing(metrics: pd.DataFrame) -> pd.DataFrame:
    """The fits that have no result, and why."""
    lost = metrics[(metrics["split"] == "test") & (metrics["missing"] != "")]
    grouped = lost.groupby(["dataset", "treatment", "missing"], sort=False)["repeat"]
    table = grouped.agg(lambda repeats: ", ".join(map(str, repeats))).reset_index()
    return table.set_axis(["dataset", "treatment", "reason", "repeats"], axis=1)
