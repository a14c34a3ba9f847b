"""An audit in words and tables, for a terminal and for a notebook."""

import math
from html import escape
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from evenodds.auditing.metrics import METRICS

if TYPE_CHECKING:
    from evenodds.auditing.result import Audit

_RATES = {"tpr": "true pos. rate", "fpr": "false pos. rate", "selection_rate": "selected", "precision": "precision"}
_MOST_NAMED = 5


def explanation(audit: "Audit") -> str:
    if len(audit.names) < 2:
        return "There is only one group, so there is nothing to compare."
    sentences = [_gap_in_words(audit)]
    for name, alone in audit.attributes.items():
        if alone.verdict == "fail" and audit.interval.low <= audit.tolerance:
            sentences.append(f"By {name} alone it is at least {alone.interval.low:.3f}, which is above the tolerance.")
    if audit.verdict != "pass":
        sentences.append(_widest(audit))
    if audit.measurable:
        sentences.append(not_covered(audit))
    if audit.rows_needed:
        needs = [f"{rows:,} more rows of {name}" for name, rows in audit.rows_needed.items()]
        sentences.append(f"If the rates hold, a verdict needs about {_listed(needs)}.")
        if abs(audit.gap - audit.tolerance) < audit.tolerance / 10:
            sentences.append("It takes so many because the gap is so near the tolerance.")
    return " ".join(filter(None, sentences))


def not_covered(audit: "Audit") -> str:
    """A sentence that names and counts the groups too small to measure, or nothing."""
    if not audit.not_covered:
        return ""
    groups = "1 group" if len(audit.not_covered) == 1 else f"{len(audit.not_covered):,} groups"
    rows = sum(audit.not_covered.values())
    share = f"{rows:,} of {audit.rows:,} rows"
    too_many = "" if audit.covers_enough else ", too many for a pass"
    return f"The verdict does not cover {groups} too small to measure ({share}{too_many}): {_too_few(audit)}."


def _gap_in_words(audit: "Audit") -> str:
    name, tolerance, (low, high) = audit.policy.criterion.gap, audit.tolerance, audit.interval
    if not audit.measurable:
        shown = f" The other rates differ by at least {low:.3f}, above the tolerance of {tolerance:g}."
        return f"{name} cannot be measured: {_too_few(audit)}.{shown if low > tolerance else ''}"
    relation = "within" if high <= tolerance else "above" if low > tolerance else "on both sides of"
    return (
        f"{name} is {audit.gap:.3f}. Its 95% interval, {low:.3f} to {high:.3f}, lies {relation} the tolerance of "
        f"{tolerance:g}. A perfectly fair model would show about {audit.noise_floor:.3f} on groups of these sizes."
    )


def _too_few(audit: "Audit") -> str:
    """For each group that is not covered, the rows that it lacks."""
    lacks = []
    for group in np.flatnonzero(~audit.covered.all(1)):
        rates = [
            rate
            for rate, covered in zip(audit.policy.criterion.rates, audit.covered[group], strict=True)
            if not covered
        ]
        found = [f"{round(audit.tallies[rate].trials[group]) or 'no'} {rate.among}" for rate in rates]
        if audit.hidden[group]:
            found = [f"under {audit.fewest_shown} people"]
        lacks.append(f"{audit.names[group]} has {' and '.join(found)}")
    return _listed(lacks)


def as_text(audit: "Audit") -> str:
    from textwrap import fill

    parts = [
        f"{audit.policy.criterion.title}: {audit.verdict}",
        fill(printable(audit.explanation), 100, break_on_hyphens=False),
    ]
    for title, table in _tables(audit):
        names = [printable(name) for name in table.index]
        parts.append(f"{printable(title)}\n{table.set_axis(names).to_string()}".lstrip("\n"))
    metrics = ", ".join(f"{name}={value}" for name, value in _metrics(audit).items())
    return "\n\n".join([*parts, printable(_legend(audit)), fill(metrics, 100)])


def as_html(audit: "Audit") -> str:
    parts = [f"<h4>{audit.policy.criterion.title}: {audit.verdict}</h4>", f"<p>{escape(audit.explanation)}</p>"]
    with pd.option_context("display.max_colwidth", None):
        for title, table in _tables(audit):
            parts.append(f"<p><b>{escape(title)}</b></p>{table.to_html(border=0)}")
    parts += [f"<p>{escape(_legend(audit))}</p>", pd.DataFrame([_metrics(audit)]).to_html(border=0, index=False)]
    # The classes keep a notebook from reading $ in a group's name as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _legend(audit: "Audit") -> str:
    legend = "Rates are percentages, with 95% intervals."
    if audit.target.oriented:
        return f"{legend} impact is the selection rate over the highest group's."
    return f"{legend} They count {audit.target.values[1]!r} as positive. For impact ratios, pass `favorable`."


def _widest(audit: "Audit") -> str:
    rates = pd.DataFrame(audit.tally.rates, list(audit.names), [rate.title for rate in audit.policy.criterion.rates])
    gaps = (rates.max() - rates.min()).fillna(0)
    if not gaps.any():
        return ""
    column = rates[gaps.idxmax()]
    return (
        f"The {column.name} runs from {column.min():.3f} ({column.idxmin()}) to {column.max():.3f} ({column.idxmax()})."
    )


def _tables(audit: "Audit") -> list[tuple[str, pd.DataFrame]]:
    tables = [("", _table(audit))]
    if len(audit.attributes) > 1:
        for name, alone in audit.attributes.items():
            gap = f"{_number(alone.gap)} ({alone.interval.low:.3f} to {alone.interval.high:.3f})"
            tables.append((f"{name} alone: {alone.verdict}, {alone.policy.criterion.gap} {gap}", _table(alone)))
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
    shown = (name for name in audit.metrics if scored or not METRICS[name].needs_scores)
    return {name: _number(audit.metrics[name]) for name in shown}


def _number(value: float, digits: int = 3) -> str:
    return "n/a" if math.isnan(value) else f"{value:.{digits}f}"


def _listed(items: list[str]) -> str:
    rest = f"; and likewise {len(items) - _MOST_NAMED} more" if len(items) > _MOST_NAMED else ""
    return "; ".join(items[:_MOST_NAMED]) + rest


def printable(text: str) -> str:
    """Group names come from the data, and must not steer the terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
