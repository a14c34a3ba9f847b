"""A study as one MLflow run, with a child run for each data set and treatment."""

from pathlib import Path

import pandas as pd

from evenodds.auditing.metrics import METRICS
from evenodds.tasks.tracking.store import connect


def log_study(root: Path, name: str, params: dict[str, str], results: pd.DataFrame, folder: Path) -> str:
    """Log the files directly in `folder` and the test medians, and give a link to the run."""
    measured = [metric for metric in METRICS if metric in results]
    medians = results[results["split"] == "test"].groupby(["dataset", "treatment"], sort=False)[measured].median()
    with connect(root, "studies") as store, store.run(name, {"evenodds.kind": "study"}) as parent:
        store.log(parent.info.run_id, params)
        for path in sorted(folder.iterdir()):
            if path.suffix in (".csv", ".html", ".md", ".png", ".svg") and not path.name.startswith("."):
                store.client.log_artifact(parent.info.run_id, str(path))
        for row in medians.reset_index().to_dict("records"):
            arm = {"dataset": row["dataset"], "treatment": row["treatment"]}
            with store.run("{dataset} {treatment}".format(**arm), {"mlflow.parentRunId": parent.info.run_id}) as child:
                store.log(child.info.run_id, arm, {metric: row[metric] for metric in measured})
        return store.link(parent)
