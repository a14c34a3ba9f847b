"""`evenodds schedule`, and notifications."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import pytest

from evenodds.tasks.versioning.locks import whole_run
from evenodds.workspace import Workspace
from tests.workspaces import ROWS, cli, command, configure, eventually, history, running, write_source


def test_a_schedule_starts_its_server_waits_for_a_persons_run_and_picks_up_new_data(shipped, monkeypatch):
    monkeypatch.delenv("PREFECT_API_URL")
    write_source(shipped, 2 * ROWS)
    with running(shipped, "evenodds schedule --cron '* * * * * */15' --port 0") as schedule:
        with whole_run(Workspace(shipped)):
            url = eventually(lambda: re.search(r"http://127\.0\.0\.1:\d+", schedule.log.read_text()))[0]

            def states():
                return [run["state_name"] for run in httpx.post(f"{url}/api/flow_runs/filter", timeout=60).json()]

            eventually(lambda: "Skipped" in states(), every=1)
        eventually(lambda: "Completed" in states(), every=1, seconds=300)
        schedule.terminate()
        schedule.wait(120)
    assert history(shipped) == (2, [1, 2])
    with pytest.raises(httpx.ConnectError):
        states()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--cron nightly", "not a cron expression"),
        ("--cron '0 2 * * *' --timezone CEST", "Unknown time zone"),
        ("--cron '0 2 * * *' --monitor-cron '0 * * * *'", "needs --monitor"),
    ],
)
def test_a_wrong_schedule_is_refused_before_anything_starts(shipped, capsys, options, message):
    assert cli(shipped, f"schedule {options}") == 2
    assert message in capsys.readouterr().err


@pytest.fixture
def inbox(prefect_api):
    """What arrives through the notification block `custom-webhook/inbox`."""
    from prefect.blocks.notifications import CustomWebhookNotificationBlock
    from prefect.settings import PREFECT_API_URL, temporary_settings

    messages = []

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            messages.append(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["text"])
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Receiver) as server, temporary_settings({PREFECT_API_URL: prefect_api}):
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        CustomWebhookNotificationBlock(name="inbox", url=url, json_data={"text": "{{body}}"}).save("inbox", True)
        yield messages
        server.shutdown()


def test_held_and_failed_runs_notify(shipped, inbox):
    configure(shipped, {"promote.notify": "custom-webhook/inbox", "evaluate.tolerance": 1e-3})
    assert "Version 1 stays the champion" in command(shipped, "evenodds run", code=3)
    configure(shipped, {"train.sede": 1})
    (shipped / "nightly.py").write_text("from evenodds.flows.retrain import retrain\nretrain(return_state=True)")
    command(shipped, "python nightly.py", PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL="CRITICAL")
    held, failed = inbox
    assert held.startswith("loans: Held back")
    assert "/#/experiments/" in held
    assert failed.startswith("loans: Failed at settings")
    assert "'sede'" in failed
