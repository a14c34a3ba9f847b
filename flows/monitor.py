"""The `monitor` flow: new data against the champion's."""

from typing import Any

from prefect import flow
from prefect.artifacts import create_markdown_artifact
from prefect.client.schemas.objects import State
from prefect.states import Completed

from evenodds._support.terminal import as_text
from evenodds.errors import explained
from evenodds.flows.notify import notify
from evenodds.flows.retries import ATTENDED, UNATTENDED, retried
from evenodds.tables.screening import Waivers
from evenodds.tasks.monitor import check
from evenodds.tasks.rendering.summary import code_block, figure
from evenodds.workspace import Workspace


@flow(name="monitor")
def monitor(
    source: str,
    root: str = ".",
    query: str | None = None,
    read: dict[str, Any] | None = None,
    attended: bool = False,
    waivers: dict[str, Any] | None = None,
) -> State[Any]:
    """Check `source` for drift and, where it has labels, for unfairness. Ends as Completed, Alert or Failed."""
    workspace = Workspace.find(root)
    try:
        findings, link = retried("check", check, ATTENDED if attended else UNATTENDED)(
            workspace, source, query, read or {}, Waivers(**(waivers or {}))
        )
    except Exception as error:
        notify(workspace, "Monitoring failed.", str(explained(error) or error))
        raise
    count = len(findings.alerts)
    headline = f"{count or 'No'} {'alert' if count == 1 else 'alerts'} on {findings.rows:,} new rows."
    rates = [
        f"{name}: {figure(value)}" for name, value in findings.metrics.items() if name.startswith("selection_rate")
    ]
    parts = ["\n".join(findings.alerts + findings.notes), str(findings.audit or "\n".join(rates))]
    details = "\n\n".join(filter(None, parts))
    print(as_text(f"{headline}\n{details}\n\nDetails: reports/monitor.json\nMLflow: {link}"), flush=True)
    create_markdown_artifact(
        f"### {headline}\n\n{code_block(details)}\n\n[The series in MLflow]({link})", key="monitor-summary"
    )
    if count:
        notify(workspace, headline, "\n".join([*findings.alerts, link]))
    return Completed(name="Alert" if count else "Completed", message=headline)
