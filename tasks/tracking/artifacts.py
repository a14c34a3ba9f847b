"""What MLflow still holds of a run or a model, and whether this release can read it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from mlflow.entities import Run
from mlflow.exceptions import MlflowException

from evenodds.errors import InputError
from evenodds.tasks.tracking.database import files_at
from evenodds.tasks.tracking.store import FORMAT, Store

PROFILE, SETTINGS, AUDIT = "data.profile.json", "settings.json", "audit.json"


def run_files(store: Store, run: Run) -> Any:
    return files_at(run.info.artifact_uri, store.client.tracking_uri)


def has_run_file(store: Store, run_id: str, name: str) -> bool:
    with unless_absent():
        run = readable(store.client.get_run(run_id))
        return name in [file.path for file in run_files(store, run).list_artifacts("")]
    return False


def has_model(store: Store, model_id: str) -> bool:
    from evenodds.shipped import MODEL_FILE

    with unless_absent():
        place = store.client.get_logged_model(model_id).artifact_location
        files = files_at(place, store.client.tracking_uri)
        listed = {file.path for folder in ("", "data") for file in files.list_artifacts(folder)}
        return listed >= {"MLmodel", f"data/{MODEL_FILE}"}
    return False


def readable(run: Run) -> Run:
    check_format(f"The MLflow run {run.info.run_name!r}", run.data.tags.get("evenodds.format"))
    return run


def check_format(what: str, found: object) -> None:
    if found is not None and str(found) != FORMAT:
        raise InputError(f"{what} has format {found}, and this evenodds reads {FORMAT}. Upgrade evenodds.")


@contextmanager
def unless_absent() -> Iterator[None]:
    """Leave the block if MLflow does not have what it asks for."""
    try:
        yield
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
