"""The study of Yu, Chakraborty and Menzies: eight data sets, ten treatments, and the paper's research questions."""

from typing import TYPE_CHECKING

from evenodds.study.design import Arm, PageSection, Preset, StudyResults
from evenodds.treatments import parse_chain

if TYPE_CHECKING:
    import pandas as pd

_DATASETS = ("adult", "compas", "heart", "bank", "german", "default", "student-por", "student-mat")
_TREATMENTS = (
    "none",
    "reweighing",
    "fair-smote",
    "fair-smote+fair-situation",
    "fairbalance",
    "fairbalance-variant",
    "fairway",
    "fair-situation",
    "fairway+fairbalance",
    "fair-situation+fairbalance",
)
_COLUMNS = ("accuracy", "auc", "meod", "maod", "smeod", "smaod", "eo_gap")  # the paper's, and the gate's
_HOW_TO_READ = (
    "In the plots, a mark is the median on the test rows, and a line spans the middle half of the repeats. A table's "
    "cell gives the median and the interquartile range, and n= counts the repeats where some have no value."
)
_RANKS = " r0 is the best rank, and treatments share one unless they differ both significantly and by a medium effect."


def sections(results: StudyResults) -> list[PageSection]:
    """Each research question that the treatments which ran can answer."""
    on_images = results.metrics["dataset"].isin(results.images)
    found = [] if on_images.all() else _on_tables(results.metrics[~on_images])
    if on_images.any():
        found.append(_comparison("rq5", "RQ5: Does weighting work on images too?", results.metrics[on_images]))
    return found


def _on_tables(metrics: "pd.DataFrame") -> list[PageSection]:
    chains = metrics["treatment"].map(_chain)
    only_drops = chains.map(_only_drops_rows)
    found = []
    if (chains == "none").any():
        found.append(_class_gaps(metrics[chains == "none"]))
    if (chains == "fairbalance").any():
        found.append(_training_fit(metrics[chains == "fairbalance"]))
    weights_or_adds = ~only_drops & (chains != "none")
    if weights_or_adds.any() or not only_drops.any():
        found.append(_comparison("rq3", "RQ3: Which way of weighting or adding rows is best?", metrics[~only_drops]))
    if only_drops.any():
        compared = metrics[only_drops | chains.isin(["none", "fairbalance"])]
        found.append(_comparison("rq4", "RQ4: Does removing rows help?", compared))
    return found


def _chain(arm: str) -> str:
    """The treatment in an arm's name, which is `MODEL:TREATMENT` where several models ran."""
    return arm.rpartition(":")[2]


def _only_drops_rows(chain: str) -> bool:
    steps = parse_chain(chain.removesuffix("+equalize"))[0]
    return bool(steps) and "fair-smote" not in steps


def _class_gaps(untreated: "pd.DataFrame") -> PageSection:
    from evenodds.study.plots import max_diff_plot

    medians = untreated.groupby(["split", "dataset", "treatment"], sort=False)[["max_diff", "smeod", "smaod"]].median()
    table = medians.loc["test"].assign(max_diff=medians.loc["train"]["max_diff"]).reset_index()
    finding = ""
    if len(table.dropna()) > 2 and (table[["max_diff", "smaod"]].nunique() > 1).all():
        finding = f" Its rank correlation with smaod is {table['max_diff'].corr(table['smaod'], 'spearman'):.2f}."
    return PageSection(
        "RQ1: Does unfairness follow the groups' label rates?",
        "The gaps are the untreated model's medians on the test rows. MaxDiff is the highest group's share of "
        "favourable labels minus the lowest's, in the training rows." + finding,
        {"rq1": table.round(3)},
        {"rq1-max-diff": max_diff_plot(table)},
    )


def _training_fit(balanced: "pd.DataFrame") -> PageSection:
    from evenodds.study.summary import readable, summarise

    arms, tables = balanced.groupby("treatment", sort=False), {}
    for arm, rows in arms:
        model = str(arm).rpartition(":")[0].replace(":", ".")
        name = f"rq2-{model}" if len(arms) > 1 else "rq2"
        tables[name] = readable(summarise(rows, _COLUMNS, "train"), "dataset", ranked=False)
    return PageSection(
        "RQ2: Does FairBalance bring smaod to zero on the training rows?",
        "The median and the interquartile range of the fairbalance model, on the rows that it was fitted to.",
        tables,
    )


def _comparison(name: str, title: str, metrics: "pd.DataFrame") -> PageSection:
    from evenodds.study.plots import medians_plot
    from evenodds.study.ranking import FEWEST_TO_RANK
    from evenodds.study.summary import readable, summarise, times_best

    summary = summarise(metrics, [*_COLUMNS, "seconds"])
    ranked = summary["repeats"].max() >= FEWEST_TO_RANK
    datasets = summary.groupby("dataset", sort=False)
    tables = {f"{name}-{dataset}": readable(rows, "treatment", ranked) for dataset, rows in datasets}
    text = _HOW_TO_READ + (_RANKS if ranked else f" Ranks need at least {FEWEST_TO_RANK} repeats.")
    if ranked and len(tables) > 1:
        text += f" The first table counts the data sets, of {len(tables)}, on which each treatment is r0."
        tables = {f"{name}-best": times_best(summary), **tables}
    plot = medians_plot(metrics[metrics["split"] == "test"], ("auc", "smaod", "eo_gap"))
    return PageSection(title, text, tables, {f"{name}-summary": plot})


PRESET = Preset("FairBalance study", _DATASETS, tuple(Arm(name, treatment=name) for name in _TREATMENTS), 30, sections)
