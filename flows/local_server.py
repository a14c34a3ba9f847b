"""A Prefect server on a listening socket that its parent hands over. It ends when the parent does.

This is the one file that relies on Prefect's inner modules, so pyproject.toml holds it to the tested release.
"""

import gc
import os
import socket
import sys
import threading
from contextlib import suppress


def main(descriptor: int, lasting: bool) -> None:
    gc.disable()  # building the app creates millions of objects that all stay alive
    import uvicorn
    from prefect.server.api.server import create_app

    from evenodds._support.browsers import BrowserGuard

    app = BrowserGuard(create_app(ephemeral=not lasting))
    gc.freeze()
    gc.set_threshold(200_000, 50, 50)
    gc.enable()
    config = uvicorn.Config(app, interface="asgi3", log_level="error", lifespan="on", timeout_graceful_shutdown=5)
    server = uvicorn.Server(config)

    def stop_with_parent() -> None:
        os.read(sys.stdin.fileno(), 1)  # returns when the parent closes the pipe, or is killed
        server.should_exit = True

    threading.Thread(target=stop_with_parent, daemon=True).start()
    server.run([socket.socket(fileno=descriptor)])
    gc.freeze()


def send_pending_records() -> None:
    """For the parent, before it stops the server: Prefect would send them at exit, when nothing listens."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    with suppress(TimeoutError):
        APILogWorker.drain_all(timeout=10)
        EventsWorker.drain_all(timeout=10)


if __name__ == "__main__":
    main(int(sys.argv[1]), lasting=sys.argv[2] == "lasting")
