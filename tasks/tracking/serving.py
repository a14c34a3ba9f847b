"""A server for MLflow's scoring protocol, kept on whichever version is the champion."""

import sys
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import mlflow
import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from evenodds._support.browsers import BrowserGuard
from evenodds._support.sockets import listen
from evenodds.errors import InputError
from evenodds.promotion.refusals import Refusals, known_groups
from evenodds.shipped import ShippedModel
from evenodds.sources.limits import MAX_REQUEST_BYTES
from evenodds.sources.requests import CONTENT_TYPES, request_rows
from evenodds.tables.columns import column_named, find_column
from evenodds.tables.screening import NO_WAIVERS, Waivers
from evenodds.tasks.tracking.registry import Registry
from evenodds.tasks.tracking.store import connect
from evenodds.workspace import Workspace

SECONDS_BETWEEN_CHECKS = 5


@dataclass(frozen=True)
class Served:
    """One version, and the rules by whose groups its refusals are counted."""

    model: ShippedModel
    sensitive: Sequence[str]

    def answer(self, body: bytes, content_type: str) -> Response:
        try:
            rows = request_rows(body, content_type, self.model.schema)
            decisions = self.model.predict(rows)
        except InputError as error:
            return _error(400, str(error))
        reply = {"predictions": decisions.astype(object).where(decisions.notna(), None).to_dict("records")}
        if decisions["refusal"].isna().all():
            return JSONResponse(reply)
        refusals = Refusals()
        refusals.add(decisions["refusal"], known_groups(rows, self.sensitive, self.model.schema))
        if refusals.refused == len(rows):  # so that a client who sends one row cannot mistake this for a decision
            return _error(400, str(refusals), **reply, refused=refusals.to_dict())
        return JSONResponse({**reply, "refused": refusals.to_dict()})


class Champion:
    """Keeps the champion in memory."""

    served: Served

    def __init__(self, workspace: Workspace, waivers: Waivers = NO_WAIVERS) -> None:
        self.workspace, self.waivers = workspace, waivers
        self.version = ""
        self.refresh()

    def refresh(self) -> None:
        with connect(self.workspace.home, self.workspace.settings.name) as store:
            registry = Registry(store)
            champion = registry.required_champion()
            if str(champion.version) != self.version:
                model = self._waived(registry.model(champion))
                self.served = Served(model, self.workspace.settings.ingest.sensitive)
                self.version = str(champion.version)
                print(f"Serving version {self.version} of {store.name}.", flush=True)

    def _waived(self, model: ShippedModel) -> ShippedModel:
        """A misspelt column stops the server from starting. One that a later champion lacks must not keep it out."""
        if not self.version:
            shifted = [find_column(name, model.features) for name in self.waivers.accept_shift]
        else:
            shifted = [name for name in self.waivers.accept_shift if column_named(name, model.features)]
        return replace(model, waivers=replace(self.waivers, accept_shift=shifted))

    def follow(self) -> None:
        last_trouble = ""
        while True:
            time.sleep(SECONDS_BETWEEN_CHECKS)
            try:
                self.refresh()
                last_trouble = ""
            except Exception as error:  # the model in memory goes on answering
                if str(error) != last_trouble:
                    print(f"Still serving version {self.version}. {error}", file=sys.stderr, flush=True)
                last_trouble = str(error)


def application(champion: Champion, host: str = "127.0.0.1") -> ASGIApp:
    async def invocations(request: Request) -> Response:
        content_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
        if content_type not in CONTENT_TYPES:
            return _error(415, f"The Content-Type is {content_type or 'missing'}. Use {', '.join(CONTENT_TYPES)}.")
        if (body := await _limited_body(request)) is None:
            return _error(413, f"The request is over {MAX_REQUEST_BYTES >> 20} MB, the limit. Send fewer rows at once.")
        return await run_in_threadpool(champion.served.answer, body, content_type)

    routes = [
        Route("/invocations", invocations, methods=["POST"]),
        Route("/ping", lambda request: PlainTextResponse("\n")),
        Route("/health", lambda request: PlainTextResponse("\n")),
        Route("/version", lambda request: PlainTextResponse(mlflow.__version__)),
    ]
    return BrowserGuard(Starlette(routes=routes), host)


def serve(workspace: Workspace, host: str, port: int, waivers: Waivers) -> None:
    champion = Champion(workspace, waivers)
    try:
        listener = listen(host, port)
    except OSError as error:
        raise InputError(f"Cannot listen on {host}:{port}: {error.strerror}. Choose another --port.") from None
    print(f"POST rows to http://{host}:{listener.getsockname()[1]}/invocations", flush=True)
    threading.Thread(target=champion.follow, daemon=True).start()
    app = application(champion, listener.getsockname()[0])
    uvicorn.Server(uvicorn.Config(app, log_level="warning", lifespan="off", interface="asgi3")).run([listener])


async def _limited_body(request: Request) -> bytes | None:
    """None as soon as the body is known to be over the limit."""
    if int(request.headers.get("content-length", 0)) > MAX_REQUEST_BYTES:
        return None
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_REQUEST_BYTES:
            return None
    return bytes(body)


def _error(status: int, message: str, **details: Any) -> Response:
    """In the shape of MLflow's errors."""
    return JSONResponse({"error_code": "INVALID_PARAMETER_VALUE", "message": message, **details}, status)
