"""The workspace's own MLflow database, and the storage behind MLflow and DVC."""

import shutil
import sqlite3
import subprocess
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import mlflow
import pytest
import sqlalchemy
from alembic import command as alembic
from alembic.config import Config

from evenodds.errors import PassingError
from evenodds.tasks.tracking.database import known_revisions
from evenodds.tasks.tracking.store import connect, safe_key
from evenodds.tasks.versioning.repository import open_dvc, push
from tests.workspaces import cli, history


def revision(database):
    with closing(sqlite3.connect(database)) as connection:
        return connection.execute("SELECT version_num FROM alembic_version").fetchone()[0]


def downgrade(database):
    """To the layout of the MLflow before this one."""
    config = Config()
    config.set_main_option("script_location", str(Path(mlflow.__file__).parent / "store" / "db_migrations"))
    with sqlalchemy.create_engine(f"sqlite:///{database}", poolclass=sqlalchemy.NullPool).begin() as connection:
        config.attributes["connection"] = connection
        alembic.downgrade(config, "-1")


def test_an_older_mlflows_database_is_backed_up_migrated_and_said_once(shipped, capsys):
    downgrade(database := shipped / "mlruns" / "mlflow.db")
    assert cli(shipped, "status") == 0
    (backup,) = database.parent.glob("*.backup")
    assert f"The old database is {backup}" in capsys.readouterr().err
    assert [revision(database), revision(backup)] == known_revisions()[:2]
    assert history(shipped) == (1, [1])
    assert "Migrated" not in capsys.readouterr().err


def test_a_newer_mlflows_database_is_refused_and_left_alone(shipped, capsys):
    with closing(sqlite3.connect(database := shipped / "mlruns" / "mlflow.db")) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = 'future'")
    before = database.read_bytes()
    assert cli(shipped, "status") == 2
    assert "newer MLflow" in capsys.readouterr().err
    assert database.read_bytes() == before


def test_a_workspace_mounted_read_only_in_another_place(shipped, small_disk):
    root = shutil.copytree(shipped, small_disk / "loans", symlinks=True)
    downgrade(root / "mlruns" / "mlflow.db")
    with closing(sqlite3.connect(root / "mlruns" / "mlflow.db")) as connection, connection:
        connection.execute("UPDATE logged_models SET artifact_location = replace(artifact_location, '///', '///gone/')")
        connection.execute("UPDATE model_versions SET storage_location = replace(storage_location, '///', '///gone/')")
    subprocess.run(["mount", "-o", "remount,ro", small_disk], check=True)
    assert history(root) == (1, [1])


def test_names_of_any_length_are_logged_and_stay_apart(shipped):
    keys = [f"selection_rate/{safe_key(name)}" for name in ("x" * 300 + "a", "x" * 300 + "b", "age<=25", "plain")]
    with connect(shipped, "loans") as store, store.run("long names", {}) as run:
        store.log(run.info.run_id, metrics=dict.fromkeys(keys, 0.5))
        assert len(store.client.get_run(run.info.run_id).data.metrics) == 4


@pytest.fixture(params=["503", "dropped", "503 on writing", "dropped on writing"])
def failing_s3(request, monkeypatch):
    """The address of an S3 server on loopback that is having a bad day."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"  # an upload waits for its "100 Continue"

        def answer(self):
            self.close_connection = True
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if request.param.endswith("writing") and self.command != "PUT":
                status, body = (404, b"") if self.command == "HEAD" else (200, b"<ListBucketResult/>")
            elif request.param.startswith("503"):
                status, body = 503, b"<Error><Code>ServiceUnavailable</Code><Message>Busy</Message></Error>"
            else:
                return
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("Connection", "close")
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(body)

        do_GET = do_HEAD = do_PUT = answer

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        access = {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test", "AWS_EC2_METADATA_DISABLED": "true"}
        places = {"AWS_ENDPOINT_URL": url, "MLFLOW_S3_ENDPOINT_URL": url, "AWS_DEFAULT_REGION": "us-east-1"}
        for name, value in (access | places | {"AWS_MAX_ATTEMPTS": "1"}).items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr("s3fs.S3FileSystem.retries", 1)  # its own tries only take time
        yield url
        server.shutdown()


def test_s3_failing_on_push_or_on_logging_is_a_passing_fault(shipped, failing_s3):
    with open_dvc(shipped) as repo, repo.config.edit() as config:
        config["core"]["remote"] = "team"
        config["remote"]["team"] = {"url": "s3://team/dvc", "endpointurl": failing_s3}
    with pytest.raises(PassingError, match="DVC"):
        push(shipped)

    with pytest.raises(PassingError, match="MLflow"), connect(shipped, "on-s3") as store:
        store.client.create_experiment("on-s3", "s3://team/mlflow")
        with store.run("logging", {}) as run:
            store.client.log_artifact(run.info.run_id, str(shipped / "params.yaml"))
