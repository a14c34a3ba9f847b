"""An audit in words and tables, for a terminal and for a notebook."""

import math
from html import escape
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    from evenodds.auditing.result import Audit

_RATES = {"tpr": "true pos. rate", "fpr": "false pos. rate", "selection_rate": "selected", "precision": "precision"}
_MOST_NAMED = 5
_LEGEND = "Rates are percentages, with 95% intervals. impact is the selection rate over the highest group's."


def explanation(audit: "Audit") -> str:
    low, high = audit.interval
    gap, tolerance = audit.metrics["eo_gap"], audit.tolerance
    if len(audit.names) < 2:
        return "There is only one group, so there is nothing to compare."
    if math.isnan(gap):
        empty = [
            f"{audit.names[group]} has no {'positive' if label else 'negative'} rows"
            for group, label in np.argwhere(audit.counts == 0)
        ]
        sentences = [f"eo_gap cannot be measured: {_listed(empty)}."]
        if audit.verdict == "fail":
            sentences.append(f"The other rates differ by at least {low:.3f}, above the tolerance of {tolerance:g}.")
    else:
        relation = {"pass": "within", "fail": "above", "inconclusive": "on both sides of"}[audit.verdict]
        sentences = [
            f"eo_gap is {gap:.3f}. Its 95% interval, {low:.3f} to {high:.3f}, lies {relation} the tolerance of "
            f"{tolerance:g}. A perfectly fair model would show about {audit.noise_floor:.3f} on groups of these sizes."
        ]
    if audit.verdict != "pass" and (widest := _widest(audit)):
        sentences.append(widest)
    if audit.rows_needed:
        needs = [f"{rows:,} more rows of {name}" for name, rows in audit.rows_needed.items()]
        sentences.append(f"If the rates hold, a verdict needs about {_listed(needs)}.")
        if abs(gap - tolerance) < tolerance / 10:
            sentences.append("It takes so many because the gap is so near the tolerance.")
    return " ".join(sentences)


def as_text(audit: "Audit") -> str:
    from textwrap import fill

    parts = [f"Equalized odds: {audit.verdict}", fill(printable(audit.explanation), 100, break_on_hyphens=False)]
    for title, table in _tables(audit):
        names = [printable(name) for name in table.index]
        parts.append(f"{printable(title)}\n{table.set_axis(names).to_string()}".lstrip("\n"))
    metrics = ", ".join(f"{name}={value}" for name, value in _metrics(audit).items())
    return "\n\n".join([*parts, _LEGEND, fill(metrics, 100)])


def as_html(audit: "Audit") -> str:
    parts = [f"<h4>Equalized odds: {audit.verdict}</h4>", f"<p>{escape(audit.explanation)}</p>"]
    with pd.option_context("display.max_colwidth", None):
        for title, table in _tables(audit):
            parts.append(f"<p><b>{escape(title)}</b></p>{table.to_html(border=0)}")
    parts += [f"<p>{escape(_LEGEND)}</p>", pd.DataFrame([_metrics(audit)]).to_html(border=0, index=False)]
    # The classes keep a notebook from reading $ in a group's name as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _widest(audit: "Audit") -> str:
    rates = audit.groups[["tpr", "fpr"]]
    gaps = (rates.max() - rates.min()).fillna(0)
    if not gaps.any():
        return ""
    column = rates[gaps.idxmax()]
    return (
        f"The {'true' if column.name == 'tpr' else 'false'} positive rate runs from {column.min():.3f} "
        f"({column.idxmin()}) to {column.max():.3f} ({column.idxmax()})."
    )


def _tables(audit: "Audit") -> list[tuple[str, pd.DataFrame]]:
    tables = [("", _table(audit))]
    if len(audit.attributes) > 1:
        for name, alone in audit.attributes.items():
            gap = f"eo_gap {_number(alone.metrics['eo_gap'])} ({alone.interval.low:.3f} to {alone.interval.high:.3f})"
            tables.append((f"{name} alone: {alone.verdict}, {gap}", _table(alone)))
    return tables


def _table(audit: "Audit") -> pd.DataFrame:
    groups = audit.groups
    columns = {name: [f"{count:,}" for count in groups[name]] for name in ("rows", "positives")}
    for name, title in _RATES.items():
        columns[title] = [
            "n/a" if math.isnan(rate) else f"{rate:.1f} ({math.floor(low)}-{math.ceil(high)})"
            for rate, low, high in 100 * groups[[name, f"{name}_low", f"{name}_high"]].to_numpy()
        ]
    columns["impact"] = [_number(value, 2) for value in groups["impact_ratio"]]
    return pd.DataFrame(columns, index=list(audit.names))


def _metrics(audit: "Audit") -> dict[str, str]:
    scored = not math.isnan(audit.metrics["auc"])
    shown = (name for name in audit.metrics if scored or name not in ("auc", "smeod", "smaod"))
    return {name: _number(audit.metrics[name]) for name in shown}


def _number(value: float, digits: int = 3) -> str:
    return "n/a" if math.isnan(value) else f"{value:.{digits}f}"


def _listed(items: list[str]) -> str:
    rest = f"; and likewise {len(items) - _MOST_NAMED} more" if len(items) > _MOST_NAMED else ""
    return "; ".join(items[:_MOST_NAMED]) + rest


def printable(text: str) -> str:
    """Group names come from the data, and must not steer the terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
