"""The audit's chart."""

from textwrap import fill
from typing import TYPE_CHECKING, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from evenodds._support.arrays import ratio
from evenodds.auditing.display import printable

if TYPE_CHECKING:
    from evenodds.auditing.result import Audit

_MOST_GROUPS = 60
_SERIES = [("fpr", "False positive rate", "#D55E00", "s"), ("tpr", "True positive rate", "#0072B2", "o")]


class _Chart(Figure):
    """A figure that a notebook shows even when pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        from io import BytesIO

        self.savefig(image := BytesIO(), format="png")
        return image.getvalue()


def plot_rates(audit: "Audit", ax: Axes | None = None) -> Figure:
    """Each group's two rates, over bands as wide as the tolerance around the overall rates."""
    groups = audit.groups
    if len(groups) > _MOST_GROUPS:
        groups = groups.nlargest(_MOST_GROUPS, "rows")
    labels = [fill(f"{printable(str(name))} ({rows:,})", 48) for name, rows in groups["rows"].items()]
    if ax is None:
        lines = max(label.count("\n") for label in labels) + 1
        ax = _Chart(figsize=(9, 1.7 + (0.14 + 0.16 * lines) * len(groups)), layout="constrained").subplots()
    places = np.arange(len(groups))
    overall = ratio(audit.selected.sum(0), audit.counts.sum(0))
    for (name, title, color, marker), center, shift in zip(_SERIES, overall, (0.1, -0.1), strict=True):
        ax.axvspan(center - audit.tolerance / 2, center + audit.tolerance / 2, color=color, alpha=0.12, linewidth=0)
        margins = [groups[name] - groups[f"{name}_low"], groups[f"{name}_high"] - groups[name]]
        ax.errorbar(groups[name], places + shift, xerr=margins, fmt=marker, color=color, markersize=5, label=title)
    ax.set_yticks(places, labels, parse_math=False)
    ax.set(xlim=(-0.01, 1.01), ylim=(len(groups) - 0.5, -0.5))
    shown = f"\nThe {len(groups)} largest of {len(audit.names)} groups" if len(groups) < len(audit.names) else ""
    ax.set_xlabel(f"Rate with 95% interval. A band is as wide as the tolerance, {audit.tolerance:g}.{shown}")
    gap, (low, high) = audit.gap, audit.interval
    measured = "cannot be measured" if np.isnan(gap) else f"{gap:.3f} ({low:.3f} to {high:.3f})"
    ax.set_title(f"{audit.verdict.capitalize()}: {audit.policy.criterion.gap} {measured}", loc="left", pad=24)
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, frameon=False, borderaxespad=0)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(axis="y", color="0.92")
    return cast(Figure, ax.get_figure(root=True))
