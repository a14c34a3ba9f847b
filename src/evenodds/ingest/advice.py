"""What `init` decides from a first look at the data, and how it tells the user."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evenodds.config import Settings, parse_settings
from evenodds.errors import InputError
from evenodds.ingest.checks import counts_table, explain, plan_checks
from evenodds.ingest.intake import Intake, take_in
from evenodds.ingest.summary import summarise
from evenodds.ingest.traps import SUSPECT, Profile, small_groups
from evenodds.tables.columns import find_column
from evenodds.tables.rules import Rule
from evenodds.tables.values import quoted

_RARE = 0.1


@dataclass(frozen=True)
class Advice:
    settings: Settings
    lines: list[str]


def advise(settings: Settings, root: Path) -> Advice:
    """Settings under which the data passes its checks, with a note for each choice, or else an `InputError`."""
    intake = take_in(settings.ingest, root)
    _refuse_absent_values(intake, settings)
    raw, notes = settings.model_dump(by_alias=True), []

    training = intake.cells.take(intake.rows_of("train"))
    least = settings.validation.min_cell_rows
    if pool := small_groups(training.groups.names, training.counts, least):
        raw["ingest"]["pool"] = pool
        notes.append(
            f"Pooled {len(pool)} small groups into one, so that each has {least} training rows of both labels: "
            f"{'; '.join(pool)}. The report still lists each of them (ingest.pool)."
        )

    summary = summarise(intake, pool)
    traps = _traps(summary, settings)
    for trap in dict.fromkeys(traps.values()):
        names = [repr(name) for name in traps if traps[name] == trap]
        notes.append(f"Dropped {', '.join(names)}: {'each' if names[1:] else 'it'} {trap}.")
    raw["ingest"]["drop"] += traps
    summary["features"] = [name for name in summary["features"] if name not in traps]
    if not summary["features"]:
        raise InputError("\n".join([*notes, "That leaves the model no input. Keep one with --allow COL."]))
    if traps:
        notes.append("To keep such a column, move it from ingest.drop to validate.allow in params.yaml.")
    if not settings.ingest.id and not intake.image and any("an id" in trap for trap in traps.values()):
        notes.append("If an id names a person, set ingest.id to it: their rows then stay on one side of the split.")
    for name in summary["features"]:
        if (predicts := summary["profiles"].get(name, {}).get("predicts", 0)) > SUSPECT:
            notes.append(
                f"Kept {name!r}, which alone predicts the label with a balanced accuracy of {predicts:.0%}. "
                "If it is not known when the decision is made, list it under ingest.drop."
            )
    raw["validate"]["columns"] = summary["features"]

    if (rarer := min(favored := float(intake.cells.labels.mean()), 1 - favored)) < _RARE:
        raw["promote"]["metric"] = "balanced_accuracy"
        notes.append(f"One label has only {rarer:.1%} of the rows, so promote.metric is balanced_accuracy.")

    settings = parse_settings(raw)
    if failed := [check for check in plan_checks(summary, settings) if not check.holds]:
        raise InputError(explain(failed, summary, settings) + "\n\nNo workspace was made.")
    return Advice(
        settings, [*_overview(intake, summary), "", *counts_table(summary, least), *[""][: len(notes)], *notes]
    )


def _refuse_absent_values(intake: Intake, settings: Settings) -> None:
    """A later export may lack one value of a set, but at the start that is a typing mistake."""
    for text in (settings.ingest.label, *settings.ingest.sensitive):
        rule = Rule.parse(text, intake.table.columns)
        if absent := rule.absent(column := intake.table[rule.column]):
            raise InputError(
                f"The rule {text!r} names {quoted(*absent)}, which never occurs. "
                f"The column has {quoted(*column.value_counts().index[:7])}. Correct the rule, or leave that out."
            )


def _traps(summary: dict[str, Any], settings: Settings) -> dict[str, str]:
    allowed = {find_column(name, summary["columns"]) for name in settings.validation.allow}
    traps, most = {}, settings.validation.max_missing_share
    for name, profile in summary["profiles"].items():
        sparse = summary["missing"][name] / summary["rows"] > most and f"is missing in over {most:.0%} of the rows"
        if name not in allowed and (trap := Profile(**profile).trap() or sparse):
            traps[name] = trap
    return traps


def _overview(intake: Intake, summary: dict[str, Any]) -> list[str]:
    aside = "".join(f", and set aside {rows:,} with {reason}" for reason, rows in summary["set_aside"].items())
    lines = [
        f"Read {summary['source_rows']:,} rows and {len(summary['columns'])} columns{aside}.",
        f"Favourable: {intake.label.column} is {intake.label.sides[1]} ({intake.cells.labels.mean():.0%} of the rows).",
    ]
    kinds = {name: "image" if intake.image else summary["columns"][name] for name in summary["features"]}
    for kind in dict.fromkeys(kinds.values()):
        names = [name for name in kinds if kinds[name] == kind]
        lines.append(f"{kind.capitalize()} inputs ({len(names)}): {', '.join(names[:30])}{', ...' * (len(names) > 30)}")
    return lines
