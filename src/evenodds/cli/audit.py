"""`evenodds audit`."""

import argparse
import json
from pathlib import Path
from typing import TYPE_CHECKING

from evenodds.cli.reading import add_read_arguments
from evenodds.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from evenodds.auditing.metrics import Outcomes


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="labels, decisions and groups, from any source that `init` takes")
    parser.add_argument("--label", required=True, metavar="RULE", help="the true outcome: a column, or 'score>=10'")
    parser.add_argument("--favorable", metavar="VALUE", help="the label's favourable value")
    parser.add_argument(
        "--sensitive", required=True, action="extend", nargs="+", metavar="RULE", help="sex 'age>25' 'race==White'"
    )
    parser.add_argument(
        "--prediction", required=True, metavar="COL", help="the decisions, or a rule for favourable ones: 'risk<5'"
    )
    parser.add_argument("--score", metavar="COL", help="the score of the favourable value; adds auc, smeod and smaod")
    parser.add_argument("--tolerance", type=float, default=0.1, metavar="GAP", help="the largest fair eo_gap (0.1)")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    parser.add_argument("--plot", type=Path, metavar="OUT", help="save a chart of the rates as .png, .svg or .pdf")
    add_read_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from evenodds.auditing import audit_comparable
    from evenodds.auditing.display import printable
    from evenodds.sources import read_table

    if args.plot and args.plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"Cannot save a chart as {args.plot.name!r}. End the name with .png, .svg or .pdf.")
    outcomes, favorable, set_aside = _outcomes(read_table(args.file, query=args.query, options=args.read), args)
    result = audit_comparable(outcomes, args.tolerance)
    if args.plot:
        result.plot().savefig(args.plot, dpi=150)
    if args.json:
        read = {"rows": len(outcomes.cells), "favorable": favorable, "set_aside": set_aside}
        print(json.dumps(result.to_dict() | read, indent=2, allow_nan=False))
        return
    notes = "".join(f" Set aside with {why.replace('_', ' ')}: {rows:,}." for why, rows in set_aside.items() if rows)
    print(f"{result}\n\nAudited {len(outcomes.cells):,} rows. Positive means {printable(favorable)}.{notes}")


def _outcomes(table: "pd.DataFrame", args: argparse.Namespace) -> "tuple[Outcomes, str, dict[str, int]]":
    """The rows that have both a label and a decision, the favourable outcome in words, and counts of the rest."""
    import numpy as np

    from evenodds.auditing.metrics import Outcomes
    from evenodds.core.groups import Cells
    from evenodds.tables.rules import read_decisions, read_groups, read_labels, read_numbers

    labels = read_labels(table, args.label, args.favorable)
    decisions = read_decisions(table, args.prediction, labels)
    column = decisions.rule.column
    if column == labels.rule.column:
        raise InputError(f"--label and --prediction both read the column {column!r}. Name the model's decisions.")
    rows = labels.known & decisions.known
    if not rows.any():
        raise InputError(f"No row has both a label in {labels.rule.column!r} and a prediction in {column!r}.")
    named = decisions.rule.values
    if decisions.rule.absent(table[column]) == list(named) and len(table[column].dropna().unique()) > 1:
        raise InputError(f"The value {named[0]!r} never occurs in the prediction column {column!r}. Check the rule.")
    scores = read_numbers(table, args.score)[rows] if args.score else None
    if scores is not None and (gaps := np.flatnonzero(rows)[np.isnan(scores)]).size:
        raise InputError(
            f"The score column {args.score!r} has no value in {gaps.size:,} rows, first in data row {gaps[0] + 1:,}. "
            "Fill them in, or leave out --score."
        )
    # Groups come from all rows, so that one whose rows were all set aside still shows, and blocks a pass.
    cells = Cells(read_groups(table, args.sensitive), labels.values).take(rows)
    side = labels.rule.sides[1]
    return (
        Outcomes(cells, decisions.values[rows], scores),
        f"{labels.rule.column}{'' if side.startswith(('<', '>')) else '='}{side}",
        {"no_label": int((~labels.known).sum()), "no_prediction": int((labels.known & ~decisions.known).sum())},
    )
