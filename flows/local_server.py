"""A Prefect server on a listening socket that its parent hands over. It ends when the parent does."""

import gc
import os
import socket
import sys
import threading


def main(descriptor: int, lasting: bool) -> None:
    gc.disable()  # building the app creates millions of objects that all stay alive
    import uvicorn
    from prefect.server.api.server import create_app

    app = create_app(ephemeral=not lasting)
    gc.freeze()
    gc.set_threshold(200_000, 50, 50)
    gc.enable()
    server = uvicorn.Server(uvicorn.Config(app, log_level="error", lifespan="on", timeout_graceful_shutdown=5))

    def stop_with_parent() -> None:
        os.read(sys.stdin.fileno(), 1)  # returns when the parent closes the pipe, or is killed
        server.should_exit = True

    threading.Thread(target=stop_with_parent, daemon=True).start()
    server.run([socket.socket(fileno=descriptor)])
    gc.freeze()


if __name__ == "__main__":
    main(int(sys.argv[1]), lasting=sys.argv[2] == "lasting")
