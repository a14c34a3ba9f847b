"""`evenodds audit`."""

import argparse
import json
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evenodds.cli.reading import add_read_arguments
from evenodds.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from evenodds._support.arrays import Bools, Floats
    from evenodds.auditing import Audit
    from evenodds.core.groups import Groups
    from evenodds.tables.rules import Labels


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="labels, decisions and groups, from any source that `init` takes")
    parser.add_argument("--label", required=True, metavar="RULE", help="the true outcome: a column, or 'score>=10'")
    parser.add_argument("--favorable", metavar="VALUE", help="the label's favourable value; adds impact ratios")
    parser.add_argument(
        "--sensitive", required=True, action="extend", nargs="+", metavar="RULE", help="sex 'age>25' 'race==White'"
    )
    parser.add_argument(
        "--prediction", required=True, metavar="COL", help="the decisions, or a rule for favourable ones: 'risk<5'"
    )
    parser.add_argument("--score", metavar="COL", help="the score of the favourable value; adds auc, smeod and smaod")
    parser.add_argument("--id", metavar="COL", help="the column that names a person, whose rows then count as one")
    parser.add_argument("--tolerance", type=float, default=0.1, metavar="GAP", help="the largest fair eo_gap (0.1)")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    parser.add_argument("--plot", type=Path, metavar="OUT", help="save a chart of the rates as .png, .svg or .pdf")
    add_read_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from evenodds.auditing.display import printable
    from evenodds.sources import read_table

    if args.plot and args.plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"Cannot save a chart as {args.plot.name!r}. End the name with .png, .svg or .pdf.")
    result, reading = _audit(read_table(args.file, query=args.query, options=args.read), args)
    if args.plot:
        result.plot().savefig(args.plot, dpi=150)
    if args.json:
        print(json.dumps(result.to_dict() | reading, indent=2, allow_nan=False))
    else:
        print(f"{result}\n\n{printable(_in_words(reading))}")


def _audit(table: "pd.DataFrame", args: argparse.Namespace) -> "tuple[Audit, dict[str, Any]]":
    """The audit of the rows that have both a label and a decision, and an account of how the table was read."""
    import numpy as np

    from evenodds.auditing import audit_comparable
    from evenodds.auditing.outcomes import Outcomes
    from evenodds.auditing.policy import Policy
    from evenodds.core.groups import Cells
    from evenodds.core.target import Target
    from evenodds.tables.rules import read_groups, read_labels, read_people

    policy = Policy(tolerance=args.tolerance)
    labels = read_labels(table, args.label, args.favorable)
    decisions = _decisions(table, args.prediction, labels)
    rows, undecided = labels.known & decisions.known, labels.known & ~decisions.known
    every_group = read_groups(table, args.sensitive, set_aside=~labels.known)
    groups = _occurring(every_group, labels.known)
    outcomes = Outcomes(
        Cells(groups, labels.values, Target(labels.classes, oriented=labels.favorable_named)).take(rows),
        decisions.values[rows],
        _scores(table, args.score, rows) if args.score else None,
        read_people(table, args.id)[rows] if args.id else None,
    )
    result = audit_comparable(outcomes, policy)
    result = replace(result, undecided=np.bincount(groups.codes[undecided], minlength=len(groups.names)))

    side = labels.rule.sides[1]
    positive = f"{labels.rule.column}{side}" if side.startswith(("<", ">")) else f"{labels.rule.column}={side}"
    reading: dict[str, Any] = {
        "rows": int(rows.sum()),
        "favorable": positive if labels.favorable_named else None,
        "set_aside": {"no_label": int((~labels.known).sum()), "no_prediction": int(undecided.sum())},
    }
    if not labels.favorable_named:
        reading["positive"] = positive
    if unlabelled := [name for name in every_group.names if name not in groups.names]:
        reading["groups_set_aside"] = unlabelled
    return result, reading


def _decisions(table: "pd.DataFrame", prediction: str, labels: "Labels") -> "Labels":
    from evenodds.tables.rules import read_decisions

    decisions = read_decisions(table, prediction, labels)
    column, named = decisions.rule.column, decisions.rule.values
    if column == labels.rule.column:
        raise InputError(f"--label and --prediction both read the column {column!r}. Name the model's decisions.")
    if not (labels.known & decisions.known).any():
        raise InputError(f"No row has both a label in {labels.rule.column!r} and a prediction in {column!r}.")
    if decisions.rule.absent(table[column]) == list(named) and table[column].nunique() > 1:
        raise InputError(f"The value {named[0]!r} never occurs in the prediction column {column!r}. Check the rule.")
    return decisions


def _occurring(groups: "Groups", rows: "Bools") -> "Groups":
    """Without the groups that have none of `rows`, such as that of a row of totals. Only their codes hold."""
    import numpy as np

    kept = np.unique(groups.codes[rows])
    return replace(groups, codes=np.searchsorted(kept, groups.codes), levels=tuple(groups.levels[i] for i in kept))


def _scores(table: "pd.DataFrame", column: str, rows: "Bools") -> "Floats":
    import numpy as np

    from evenodds.tables.rules import read_numbers

    scores = read_numbers(table, column)
    if (gaps := np.flatnonzero(rows & np.isnan(scores))).size:
        raise InputError(
            f"The score column {column!r} has no value in {gaps.size:,} rows, first in data row {gaps[0] + 1:,}. "
            "Fill them in, or leave out --score."
        )
    return scores[rows]


def _in_words(reading: dict[str, Any]) -> str:
    sentences = [f"Audited {reading['rows']:,} rows.", f"Positive means {reading['favorable'] or reading['positive']}."]
    if not reading["favorable"]:
        sentences.append("For the figures that depend on which outcome is the good one, name it with --favorable.")
    for reason, rows in reading["set_aside"].items():
        if rows:
            sentences.append(f"Set aside with {reason.replace('_', ' ')}: {rows:,}.")
    if "groups_set_aside" in reading:
        sentences.append(f"Not audited, as none of their rows has a label: {'; '.join(reading['groups_set_aside'])}.")
    return " ".join(sentences)
