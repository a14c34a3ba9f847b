"""The Prefect API for flows to report to: the configured one, or else a local server on loopback."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module

from filelock import FileLock

from evenodds._support.sockets import listen
from evenodds.errors import InputError, PassingError
from evenodds.flows.local_server import send_pending_records


@contextmanager
def prefect_server(port: int | None = None) -> Iterator[str]:
    """Yield the API's address. With a port, a local server also runs the scheduler and the UI there.

    Enter this before importing a flow, so that the server starts up while Prefect is imported.
    """
    # Commands print their own progress and errors. Prefect's log still goes to its UI.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    from prefect.settings import get_current_settings

    if url := get_current_settings().api.url:
        _wait_for(f"Prefect's API at {url} (PREFECT_API_URL)", 15)
        yield url
        return
    with _local_server(port) as url:
        yield url


@contextmanager
def _local_server(port: int | None) -> Iterator[str]:
    from prefect.settings import PREFECT_API_URL, get_current_settings, temporary_settings

    home = get_current_settings().home
    with ExitStack() as stack:
        # Two servers that create Prefect's database at the same moment collide.
        with FileLock(home / "evenodds-start.lock"):
            try:
                listener = listen("127.0.0.1", port or 0)
            except OSError:
                raise InputError(
                    f"Port {port} is in use. Choose another with --port, or set PREFECT_API_URL "
                    f"to http://127.0.0.1:{port}/api if that is your Prefect server."
                ) from None
            with listener:
                url = f"http://127.0.0.1:{listener.getsockname()[1]}/api"
                kind = "brief" if port is None else "lasting"
                server = subprocess.Popen(
                    [sys.executable, "-P", "-m", "evenodds.flows.local_server", str(listener.fileno()), kind],
                    stdin=subprocess.PIPE,
                    pass_fds=[listener.fileno()],
                    start_new_session=True,  # Ctrl-C must leave it up to record how the flow ended
                    env={**os.environ, "PREFECT_HOME": str(home), "PREFECT_UI_API_URL": "/api"},
                )
            stack.callback(server.communicate)
            stack.enter_context(temporary_settings({PREFECT_API_URL: url}))
            import_module("prefect.flow_engine")  # meanwhile
            _wait_for("The local Prefect server", 180)
        stack.callback(send_pending_records)
        yield url


def _wait_for(subject: str, seconds: float) -> None:
    from prefect.client.orchestration import get_client

    with get_client(sync_client=True, httpx_settings={"timeout": seconds}) as client:
        if error := client.api_healthcheck():
            raise PassingError(f"{subject} does not answer: {error}")
