"""Control characters in the data are shown as text."""

import json

import numpy as np
import pytest

from evenodds._support.terminal import as_text
from tests.samples import applicants
from tests.workspaces import cli

NAMES = ["\x1b[2Jwiped", "\x1b]0;title\x07", "back\rover\x9b31m\u202e"]


@pytest.mark.parametrize(
    ("line", "code"),
    [
        ("init loans --data a.parquet --label approved --favorable yes --sensitive team", 0),
        ("init loans --data a.parquet --label team --favorable yes --sensitive sex", 2),
        ("audit a.parquet --label approved --favorable yes --prediction decision --sensitive team", 0),
    ],
)
def test_no_command_or_error_sends_them_to_the_terminal(tmp_path, capsys, line, code):
    people = applicants(1500)
    people.assign(team=np.resize(NAMES, len(people)), decision=people["approved"]).to_parquet(tmp_path / "a.parquet")
    assert cli(tmp_path, line) == code
    printed = "".join(capsys.readouterr())
    assert "[2Jwiped" in printed
    assert printed.replace("\n", "").isprintable()


def test_printed_json_keeps_its_values():
    assert json.loads(as_text(json.dumps(NAMES, ensure_ascii=False))) == NAMES
