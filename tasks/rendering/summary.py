"""The end of a run in a few lines, from the content of gate.json."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any


def terminal_summary(record: Mapping[str, Any]) -> str:
    local = record["mlflow"].startswith("http://127.0.0.1:5000/")
    return "\n".join(
        [
            "",
            table(_candidates(record)),
            "",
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
    link = f"[This run in MLflow]({record['mlflow']})"
    return "\n\n".join([f"### {record['headline']}", code_block(record["reason"]), "\n".join(lines), link])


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
    metrics = list(dict.fromkeys([record["metric"], "accuracy", "balanced_accuracy", "auc", "eo_gap", "noise_floor"]))
    return [["test rows", *metrics, "verdict"]] + [
        [
            name + (" (chosen)" if name == record["candidate"] else ""),
            *(figure(values[m]) for m in metrics),
            values["verdict"],
        ]
        for name, values in record["candidates"].items()
    ]
