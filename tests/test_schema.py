"""Types are settled at training and applied at prediction, and exported text stays text."""

import io
import json
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from evenodds._support.export import write_csv
from evenodds.errors import InputError
from evenodds.sources.options import ReadOptions
from evenodds.sources.reader import Reader
from evenodds.tables.schema import Schema

NUMBERS = [str(number) for number in range(100)]


def settled(values, **keywords):
    schema, table = Schema.settle(pd.DataFrame({"x": values}), **keywords)
    return schema.columns["x"].kind, table["x"]


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ([*NUMBERS, "?", "None", "#DIV/0!", "inf"], "number"),
        ([Decimal("1.10"), None], "number"),
        (["0", "1", "2", "3+"] * 25, "category"),
        (["A11", "A12", "7"], "category"),
        ([True, False], "category"),
        ([None, None], "category"),
        (["2024-01-31", "Feb 1, 2024", "-"], "date"),
        ([f"note {number}" for number in NUMBERS], "text"),
        ([str(10**18 + number) for number in range(100)], "text"),
    ],
)
def test_values_show_their_type(values, kind):
    assert settled(values)[0] == kind


@pytest.mark.parametrize("values", [NUMBERS, ["0", "1"] * 50, ["2024-01-31"] * 100])
def test_one_stray_word_never_makes_categories_silently(values):
    with pytest.raises(InputError, match=r"'x' holds \w+, but has 'soon' in data row 101"):
        settled([*values, "soon"])
    assert settled([*values, "soon"], types={"x": "category"})[0] == "category"
    assert settled([*values, "soon"], unused=["x"])[1].iloc[-1] == "soon"


def test_spellings_become_the_commonest_one():
    column = settled(["Male", "Male", " male", "MALE.", "O'Neil", "O'Neil", "O\u2019Neil", "None", "n/a"])[1]
    assert column.value_counts().to_dict() == {"Male": 4, "O'Neil": 3, "None": 1}


@pytest.fixture
def schema():
    table = pd.DataFrame({"age": ["30", "40"], "code": ["A", "7"], "on": ["2024-01-31", "2024-02-01"]})
    settled = Reader(ReadOptions(missing=("-999",))).recorded_in(Schema.settle(table)[0])
    assert Schema.from_json(json.loads(json.dumps(settled.to_json()))) == settled
    return settled


def test_an_odd_batch_cannot_retype_a_column(schema):
    batch = pd.DataFrame({"extra": 1, "ON": [None, None], "Code": [7.0, 8.0], "age": ["?", "1,200"]})
    typed = schema.apply(batch)
    assert list(typed) == ["age", "code", "on"]
    np.testing.assert_array_equal(typed["age"], [np.nan, 1200])
    assert typed["code"].tolist() == ["7", "8"]
    assert typed["on"].dtype.kind == "M"
    pd.testing.assert_frame_equal(schema.apply(typed), typed)


@pytest.mark.parametrize("ages", [[-999, 5], ["-999.0", "5"]])
def test_a_marker_that_training_read_as_missing_is_missing_later(schema, ages):
    typed = schema.apply(pd.DataFrame({"age": ages, "code": "a", "on": "2024-01-01"}))
    np.testing.assert_array_equal(typed["age"], [np.nan, 5])
    assert typed["code"].tolist() == ["A", "A"]


def test_a_batch_that_does_not_fit_is_refused(schema):
    with pytest.raises(InputError, match="lacks the columns 'code', 'on'"):
        schema.apply(pd.DataFrame({"age": [1]}))
    with pytest.raises(InputError, match="'age' holds numbers, but has 'thirty' in data row 2"):
        schema.apply(pd.DataFrame({"age": ["1", "thirty"], "code": "A", "on": None}))
    with pytest.raises(InputError, match="'on' holds dates, but has '2024'"):
        schema.apply(pd.DataFrame({"age": [1], "code": "A", "on": 2024}))
    with pytest.raises(InputError, match="'age' holds numbers, but has 'x' in data row 100,002"):
        schema.apply(pd.DataFrame({"age": ["1", "x"], "code": "A", "on": None}, index=pd.RangeIndex(100_000, 100_002)))


def test_exported_text_cannot_run_as_a_formula():
    table = pd.DataFrame({"=name": ["=1+1", "@sum", " +1+A1", "-5", "<=25", None], "gap": [-1.5] * 6})
    write_csv(table, file := io.StringIO())
    names = [line.split(",")[0] for line in file.getvalue().splitlines()]
    assert names == ["'=name", "'=1+1", "'@sum", "' +1+A1", "-5", "<=25", ""]
    assert file.getvalue().count(",-1.5\n") == 6


def test_exact_values_come_back_as_given_or_are_refused():
    given = ["+", "-", "--", "+4930123", "-1,200.50", "-5%", "A-", "'quoted"]
    write_csv(pd.DataFrame({"id": given}), file := io.StringIO(), exact=True)
    assert pd.read_csv(io.StringIO(file.getvalue()), dtype=str)["id"].tolist() == given
    for formula in ("-Kx1", "=1", "+1+cmd|' /C calc'!A0", "@a", "-1\n=2"):
        for table in (pd.DataFrame({"id": [formula]}), pd.DataFrame({formula: [1]})):
            with pytest.raises(InputError, match="Write Parquet"):
                write_csv(table, io.StringIO(), exact=True)
