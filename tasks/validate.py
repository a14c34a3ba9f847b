"""Validate: a Great Expectations suite on the ingested counts. Its cost does not grow with the rows."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType
from typing import Any

import pandas as pd

from evenodds._support.files import write_json
from evenodds._support.telemetry import switch_off_telemetry
from evenodds.errors import InputError
from evenodds.ingest.checks import Check, explain, plan_checks
from evenodds.ingest.ingested import Ingested
from evenodds.workspace import Workspace

# Great Expectations imports these for its distribution tests and charts, which this suite has none of.
_UNUSED = ("scipy.stats", "altair")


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
    switch_off_telemetry()
    with _postponing(_UNUSED):
        import great_expectations as gx
        from great_expectations.data_context.types.base import ProgressBarsConfig
        from great_expectations.expectations.core.expect_column_values_to_be_between import (
            ExpectColumnValuesToBeBetween,
        )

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


@contextmanager
def _postponing(names: Sequence[str]) -> Iterator[None]:
    """An import of one of these modules inside the block gives a stand-in, which loads the module on first use."""

    class StandIn(ModuleType):
        def __getattr__(self, attribute: str) -> Any:
            if attribute.startswith("__"):
                raise AttributeError(attribute)
            withdraw(self.__name__)
            return getattr(import_module(self.__name__), attribute)

    def withdraw(name: str) -> None:
        if isinstance(sys.modules.get(name), StandIn):
            del sys.modules[name]

    for name in names:
        sys.modules.setdefault(name, StandIn(name))
    try:
        yield
    finally:
        for name in names:
            withdraw(name)
