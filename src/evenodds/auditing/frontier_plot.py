"""The chart of a frontier."""

import pandas as pd
from matplotlib.figure import Figure

from evenodds.auditing.policy import Policy


def plot_frontier(points: pd.DataFrame, policy: Policy) -> Figure:
    """Each point's usefulness against its gap, with a line out to the gap's upper limit."""
    figure = Figure(figsize=(7.5, 4.4), layout="constrained")
    ax, chosen = figure.subplots(), points[points["chosen"]]
    ax.hlines(points["usefulness"], points["gap"], points["gap_high"], color="0.8", label="Up to the gap's upper limit")
    ax.plot(points["gap"], points["usefulness"], "o-", color="#0072B2", markersize=4, label="Rules")
    ax.plot(points["gap"][:1], points["usefulness"][:1], "s", color="0.2", markersize=8, label="Untreated")
    ax.plot(chosen["gap"], chosen["usefulness"], "*", color="#D55E00", markersize=16, label="Chosen")
    ax.axvline(policy.tolerance, color="#b3261e", linestyle="--", linewidth=1, label="Tolerance")
    ax.set(xlabel=f"{policy.criterion.gap} on held-out training rows", ylabel=policy.objective, xlim=(0, None))
    ax.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=5, frameon=False, fontsize="small")
    return figure
