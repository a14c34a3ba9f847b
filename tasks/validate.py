"""Validate: a Great Expectations suite on the ingested counts. Its cost does not grow with the rows."""

from collections.abc import Sequence

import great_expectations as gx
import pandas as pd
from great_expectations.data_context.types.base import ProgressBarsConfig
from great_expectations.expectations.core.expect_column_values_to_be_between import ExpectColumnValuesToBeBetween

from evenodds._support.files import write_json
from evenodds.errors import InputError
from evenodds.ingest.checks import Check, explain, plan_checks
from evenodds.ingest.ingested import Ingested
from evenodds.workspace import Workspace


def run(workspace: Workspace) -> None:
    """Write checks.json, and then raise an `InputError` if a check failed."""
    summary = Ingested(workspace.output("ingest")).summary
    checks = plan_checks(summary, workspace.settings)
    failed = _failing(checks)
    results = [
        {"name": check.name, "success": row not in failed, "observed": check.observed, "expected": check.expected}
        for row, check in enumerate(checks)
    ]
    write_json(workspace.output("validate") / "checks.json", {"success": not failed, "checks": results})
    if failed:
        raise InputError(explain([checks[row] for row in sorted(failed)], summary, workspace.settings))


def _failing(checks: Sequence[Check]) -> set[int]:
    """The positions of the checks that fail. The batch has a row for each check and a column for each family."""
    counts = pd.DataFrame([{check.family: float(check.observed)} for check in checks])
    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    asset = context.data_sources.add_pandas("ingest").add_dataframe_asset("counts")
    batch = asset.add_batch_definition_whole_dataframe("all").get_batch({"dataframe": counts})
    expectations = [
        ExpectColumnValuesToBeBetween(column=family, min_value=check.least, max_value=check.most)
        for family, check in {check.family: check for check in checks}.items()
    ]
    outcome = batch.validate(gx.ExpectationSuite("evenodds", expectations), result_format="COMPLETE")
    # An expectation that could not be evaluated has no list of rows, and must not pass for that.
    return {row for result in outcome.results if not result.success for row in result.result["unexpected_index_list"]}
