"""Real servers for tests, on loopback."""

import functools
import os
import secrets
import shutil
import socket
import subprocess
import tempfile
import threading
from contextlib import contextmanager
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def web_server(folder, status=lambda request: 200):
    """The address at which `folder` is served. `status` may answer a request with an error instead."""

    class Handler(SimpleHTTPRequestHandler):
        def send_head(self):
            return super().send_head() if (code := status(self)) == 200 else self.send_error(code)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@pytest.fixture(scope="session")
def postgres_url():
    """The URL, password included, of a new PostgreSQL server's superuser."""
    # Debian keeps these programs off the PATH.
    initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if initdb is None:
        pytest.fail("PostgreSQL is not installed: its program initdb was not found.")
    programs, password, port = Path(initdb).resolve().parent, secrets.token_hex(12), free_port()
    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root

    # Not pytest's own folder, which another user cannot enter.
    with tempfile.TemporaryDirectory(prefix="evenodds-postgres-") as folder:

        def run(program, *arguments):
            command = [programs / program, "-D", "data", *arguments]
            done = subprocess.run(command, cwd=folder, user=user, capture_output=True, text=True, timeout=120)
            assert done.returncode == 0, done.stdout + done.stderr

        Path(folder, "password").write_text(password)
        Path(folder, "password").chmod(0o644)
        if user:
            shutil.chown(folder, user)
        run("initdb", "-U", "evenodds", "--pwfile=password", "--auth=scram-sha-256", "-E", "UTF8", "--no-locale", "-N")
        options = f"-h 127.0.0.1 -p {port} -c unix_socket_directories= -c fsync=off"
        run("pg_ctl", "start", "--wait", "--log=log", "-o", options)
        try:
            yield f"postgresql://evenodds:{password}@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "stop", "--mode=immediate")
