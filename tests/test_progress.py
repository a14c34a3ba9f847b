import io

from rich.console import Console

from evenodds._support import progress as module
from evenodds._support.progress import progress
from tests.workspaces import eventually


def test_long_work_writes_lines_to_a_log_and_quick_work_nothing(monkeypatch, capsys):
    monkeypatch.setattr(module, "_console", Console(force_terminal=False))
    with progress("Training") as show:
        show(1, 2000)
    monkeypatch.setattr(module, "_SECONDS_BETWEEN_LINES", 0)
    with progress("Training") as show:
        show(500, 2000)
    assert capsys.readouterr().err == "  Training: 500 of 2,000\n"


def test_bars_nest_on_a_terminal(monkeypatch):
    screen = io.StringIO()
    monkeypatch.setattr(module, "_console", Console(file=screen, force_terminal=True, force_interactive=True, width=90))
    monkeypatch.setattr(module, "_SECONDS_BEFORE_BAR", 0)
    with progress("Fitting") as outer:
        outer(1, 4)
        with progress("Training") as inner:
            inner(500, 2000)
            eventually(lambda: "500/2000" in screen.getvalue())
    assert "1/4" in screen.getvalue()
