"""Some systems write what is owed as a negative amount."""

import pytest

from evenodds import InputError
from tests.samples import applicants
from tests.shipping import ship

TABLE = applicants(1000)


def test_a_batch_with_the_other_sign_stops():
    with pytest.raises(InputError, match="100 of 100 values of 'income' are negative"):
        ship(TABLE).predict(TABLE.head(100).eval("income = -income"))


def test_an_input_of_either_sign_may_be_all_negative():
    table = TABLE.eval("income = income - 30")
    assert ship(table).predict(table[table["income"] < 0])["refusal"].isna().all()
