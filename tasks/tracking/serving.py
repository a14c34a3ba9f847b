"""MLflow's scoring server, kept on whichever version is the champion."""

import sys
import threading
import time
from typing import Any, cast

import uvicorn
from mlflow.exceptions import MlflowException
from mlflow.pyfunc import PyFuncModel, load_model, scoring_server

from evenodds._support.sockets import listen
from evenodds.errors import InputError
from evenodds.tasks.tracking.registry import Registry
from evenodds.tasks.tracking.store import connect
from evenodds.workspace import Workspace

SECONDS_BETWEEN_CHECKS = 5


class ChampionApp:
    """An ASGI app that hands each request to the scoring server of the current champion."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.version = ""
        self.refresh()

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        await self.app(scope, receive, send)

    def refresh(self) -> None:
        with connect(self.workspace.home, self.workspace.settings.name) as store:
            registry = Registry(store)
            champion = registry.required_champion()
            if str(champion.version) != self.version:
                with registry.files(champion) as folder:
                    self.app = scoring_server.init(cast(Any, _Explaining(_load(str(folder)))))
                self.version = str(champion.version)
                print(f"Serving version {self.version} of {store.name}.", flush=True)

    def follow(self) -> None:
        trouble = ""
        while True:
            time.sleep(SECONDS_BETWEEN_CHECKS)
            try:
                self.refresh()
                trouble = ""
            except Exception as error:  # the model in memory goes on answering
                if trouble != (trouble := str(error)):
                    print(f"Still serving version {self.version}. {error}", file=sys.stderr, flush=True)


class _Explaining:
    """A model whose refusals reach the caller. MLflow would send them to the log, and answer without the cause."""

    def __init__(self, model: PyFuncModel) -> None:
        self.model, self.metadata = model, model.metadata

    def predict(self, data: Any, params: Any = None) -> Any:
        try:
            return self.model.predict(data, params)
        except InputError as error:
            raise MlflowException.invalid_parameter_value(str(error)) from None


def serve(workspace: Workspace, host: str, port: int) -> None:
    app = ChampionApp(workspace)
    try:
        listener = listen(host, port)
    except OSError as error:
        raise InputError(f"Cannot listen on {host}:{port}: {error.strerror}. Choose another --port.") from None
    print(f"POST rows to http://{host}:{listener.getsockname()[1]}/invocations", flush=True)
    threading.Thread(target=app.follow, daemon=True).start()
    uvicorn.Server(uvicorn.Config(app, log_level="warning", lifespan="off", interface="asgi3")).run([listener])


def _load(folder: str) -> PyFuncModel:
    path = list(sys.path)
    try:
        return load_model(folder, suppress_warnings=True)
    finally:
        sys.path[:] = path  # MLflow adds the model's code folder, which is about to be removed
