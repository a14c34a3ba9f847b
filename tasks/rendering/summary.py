"""The end of a run in a few lines, from the content of gate.json."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

_MOST_GROUPS = 12


def terminal_summary(record: Mapping[str, Any]) -> str:
    local = record["mlflow"].startswith("http://127.0.0.1:5000/")
    return "\n".join(
        [
            "",
            table(_candidates(record)),
            "",
            *_cost(record),
            record["headline"],
            textwrap.fill(record["reason"], 100),
            "",
            "Report: reports/report.html",
            f"MLflow: {record['mlflow']}" + (" (start it with `mlflow ui`)" if local else ""),
        ]
    )


def markdown_summary(record: Mapping[str, Any]) -> str:
    header, *rows = _candidates(record)
    lines = ["| " + " | ".join(row) + " |" for row in [header, ["---"] * len(header), *rows]]
    cost = textwrap.indent("\n".join(_cost(record)), "    ")
    link = f"[This run in MLflow]({record['mlflow']})"
    return "\n\n".join([f"### {record['headline']}", code_block(record["reason"]), "\n".join(lines), cost, link])


def code_block(text: str) -> str:
    """Text as Markdown in which names from the user's data cannot turn into links or images."""
    lines = [part for line in text[:4000].splitlines() for part in textwrap.wrap(line, 80) or [""]]
    return textwrap.indent("\n".join(lines), "    ")


def table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(len(row[i]) for row in rows) for i in range(len(rows[0]))]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def figure(value: object) -> str:
    """A measured value to three places, or `n/a` if it is undefined."""
    return f"{value:.3f}" if isinstance(value, int | float) and math.isfinite(value) else "n/a"


def _candidates(record: Mapping[str, Any]) -> list[list[str]]:
    metrics = list(dict.fromkeys([record["metric"], "accuracy", "balanced_accuracy", "auc", record["gap_metric"]]))
    rows = [["test rows", *metrics, "all held-out rows: gap", "verdict"]]
    for name, values in record["candidates"].items():
        judged = values["combined"]
        gap = "{} ({} to {})".format(*map(figure, [judged["gap"], *judged["interval"]]))
        marked = f"{name} (chosen)" if name == record["candidate"] else name
        rows.append([marked, *(figure(values[metric]) for metric in metrics), gap, judged["verdict"]])
    return rows


def _cost(record: Mapping[str, Any]) -> list[str]:
    """The chosen model beside its untreated twin, unless they are one."""
    metrics, groups = record["cost"]["metrics"], record["cost"]["groups"]
    if all(figure(untreated) == figure(treated) for untreated, treated in metrics.values()):
        return [f"{record['candidate']} is the untreated model, so fairness cost nothing.", ""]
    shown = dict.fromkeys([record["metric"], "recall", record["gap_metric"]])
    changes = ", ".join(f"{name} {_change(metrics[name])}" for name in shown)
    rows = [["untreated -> treated", "true pos. rate", "false pos. rate", "selected"]]
    rows += [[group, *map(_change, rates.values())] for group, rates in list(groups.items())[:_MOST_GROUPS]]
    rest = [f"... and {len(groups) - _MOST_GROUPS} more groups in the report"] if len(groups) > _MOST_GROUPS else []
    return [f"What fairness cost, against the same model untreated:\n{changes}", "", table(rows), *rest, ""]


def _change(pair: Sequence[float]) -> str:
    return " -> ".join(map(figure, pair))
