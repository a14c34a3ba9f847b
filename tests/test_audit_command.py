"""What `evenodds audit` makes of rows that it sets aside, of people, and of a label whose good side is not named."""

import json

import pytest

from evenodds.cli import dispatch

FAIR = "".join(f"{sex},{age},{y},{y}\n" for sex, age in (("F", 30), ("M", 50)) for y in ("yes", "no")) * 100


@pytest.fixture
def audit(tmp_path, capsys):
    def run(rows, *flags, as_json=True):
        (path := tmp_path / "a.csv").write_text("sex,age,deny,decision\n" + rows)
        arguments = ["audit", str(path), "--label", "deny", "--prediction", "decision", "--sensitive", *flags]
        assert dispatch([*arguments, "--json"] if as_json else arguments) == 0
        return json.loads(capsys.readouterr().out) if as_json else capsys.readouterr().out

    return run


@pytest.mark.parametrize(("rule", "group"), [("sex", "sex=Total"), ("age>40", "age=unknown")])
def test_a_row_of_totals_changes_nothing_and_is_named(audit, rule, group):
    clean, totalled = audit(FAIR, rule), audit(FAIR + "Total,Total,,\n", rule)
    assert clean["verdict"] == "pass"
    assert totalled == clean | {"set_aside": {"no_label": 1, "no_prediction": 0}, "groups_set_aside": [group]}
    assert f"none of their rows has a label: {group}" in audit(FAIR + "Total,Total,,\n", rule, as_json=False)


def test_a_large_group_that_got_no_decisions_prevents_a_pass(audit):
    result = audit(FAIR + "X,30,yes,\nX,30,no,\n" * 50, "sex")
    assert (result["verdict"], result["not_covered"]) == ("inconclusive", {"sex=X": 100})


def test_no_figure_rests_on_a_guess_at_the_good_side(audit):
    rows = FAIR + "F,30,yes,yes\n" * 200
    unnamed, named = audit(rows, "sex"), audit(rows, "sex", "--favorable", "no")
    assert (unnamed["favorable"], unnamed["positive"], unnamed["metrics"]["impact_ratio"]) == (None, "deny=yes", None)
    assert (named["favorable"], named["metrics"]["impact_ratio"]) == ("deny=no", 0.5)
    assert unnamed["interval"] == pytest.approx(named["interval"])
    assert "--favorable" in audit(rows, "sex", as_json=False)


def test_repeated_rows_of_one_person_count_once(audit):
    rows = "".join(f"{'FM'[i % 2]},{i},{y},{y}\n" for i, y in enumerate(["yes", "yes", "no", "no"] * 15))
    assert audit(rows * 20, "sex", "--id", "age")["interval"] == pytest.approx(audit(rows, "sex")["interval"])
