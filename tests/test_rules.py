import numpy as np
import pandas as pd
import pytest

from evenodds.errors import InputError
from evenodds.tables.rules import Rule, read_decisions, read_groups, read_labels

PEOPLE = pd.DataFrame(
    {
        "age": ["20", "25", "25.5", "?", "70"],
        "race": ["White", " white", "Black", None, "Asian, East"],
        "since": ["2020-01-01", "2021-06-01", "2022-01-01", "", "2024-01-01"],
        "income>50K": ["1", "0", "1.0", "", "0"],
        "hired": ["Yes", "no", "yes", "?", "NO"],
        "grade": ["A", "B", "C", "A", "B"],
        "risk": ["good", "bad", "good", "good", "bad"],
        "same": ["yes"] * 5,
    }
)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("age>25", [0, 0, 1, None, 1]),
        (" AGE >= 25 ", [0, 1, 1, None, 1]),
        ("age<25", [1, 0, 0, None, 0]),
        ("age==25.0", [0, 1, 0, None, 0]),
        ("race==White", [1, 1, 0, None, 0]),
        ("race = 'white'", [1, 1, 0, None, 0]),
        ("race!=White", [0, 0, 1, None, 1]),
        ('race in [Black, "Asian, East"]', [0, 0, 1, None, 1]),
        ("race in ['Black', 'Asian, East']", [0, 0, 1, None, 1]),
        ("race not in (Black)", [1, 1, 0, None, 1]),
        ("since>=2022-01-01", [0, 0, 1, None, 1]),
        ("income>50K==1", [1, 0, 1, None, 0]),
    ],
)
def test_a_rule_holds_where_it_says_and_a_gap_is_neither_side(text, expected):
    rule = Rule.parse(text, PEOPLE.columns)
    holds, known = rule.test(PEOPLE[rule.column])
    assert [int(value) if there else None for value, there in zip(holds, known, strict=True)] == expected


def test_a_value_may_hold_an_operator():
    assert Rule.parse("income==>50K", ["income"]) == Rule("income", "in", (">50K",))
    assert Rule.parse("income in [<=50K]", ["income"]) == Rule("income", "in", ("<=50K",))


@pytest.mark.parametrize(
    ("label", "favorable", "values", "classes"),
    [
        ("hired", None, [1, 0, 1, 0, 0], ("NO", "Yes")),
        ("hired", "no", [0, 1, 0, 0, 1], ("Yes", "NO")),
        ("hired", "True", [1, 0, 1, 0, 0], ("NO", "Yes")),
        ("hired", "False", [0, 1, 0, 0, 1], ("Yes", "NO")),
        ("income>50K", None, [1, 0, 1, 0, 0], (0, 1)),
        ("income>50K", "0", [0, 1, 0, 0, 1], (1, 0)),
        ("risk==good", None, [1, 0, 1, 1, 0], ("bad", "good")),
        ("grade in [A,B]", None, [1, 1, 0, 1, 1], (0, 1)),
    ],
)
def test_labels_are_one_where_favourable_and_keep_the_users_values(label, favorable, values, classes):
    labels = read_labels(PEOPLE, label, favorable)
    assert (labels.values.tolist(), labels.classes) == (values, classes)


@pytest.mark.parametrize(
    ("label", "favorable", "message"),
    [
        ("hird", None, "Unknown column 'hird'. Did you mean 'hired'"),
        ("same", None, "only one value, 'yes'"),
        ("age>0", None, "only one value: it holds for every row"),
        ("grade", "A", "has 3 values.*'grade==A'"),
        ("risk", None, "Which value .* 'bad', 'good'"),
        ("risk", "great", "favourable value 'great' never occurs.*'bad', 'good'"),
        ("risk==good", "bad", "already says"),
        ("age>", None, "Cannot read the rule"),
        ("grade in [A", None, "Cannot read the rule"),
        ("age>old", None, "needs a number or a date"),
        ("race>1", None, "'White' in data row 1"),
        ("__import__('os').getcwd()", None, "Unknown column"),
    ],
)
def test_a_wrong_label_is_explained(label, favorable, message):
    with pytest.raises(InputError, match=message):
        read_labels(PEOPLE, label, favorable)


def names_of(groups):
    return [groups.names[code] for code in groups.codes]


def test_groups_merge_spellings_and_keep_people_with_no_value():
    groups = read_groups(PEOPLE, ["race", "age>25"])
    assert names_of(groups) == [
        "race=White, age<=25",
        "race=White, age<=25",
        "race=Black, age>25",
        "race=unknown, age=unknown",
        "race=Asian, East, age>25",
    ]
    assert read_groups(pd.DataFrame({"sex": ["Unknown", None, "?", "F"]}), ["sex"]).names == ("sex=F", "sex=unknown")


def test_several_thresholds_make_bands():
    codes = read_groups(PEOPLE, ["age>20", "age>60"]).codes
    assert pd.factorize(codes)[0].tolist() == [0, 1, 1, 2, 3]


def test_a_sensitive_rule_must_make_a_few_groups():
    ages = pd.DataFrame({"age": np.arange(18, 59), "sex": "F"})
    with pytest.raises(InputError, match=r"numeric, with 41 distinct values.*'age>38'"):
        read_groups(ages, ["age"])
    assert len(read_groups(ages, ["age"], coded=["age"]).names) == 41
    with pytest.raises(InputError, match=r"every row on one side, not M\. The column has 'F'"):
        read_groups(ages, ["sex==M"])
    with pytest.raises(InputError, match="limit is 1,000 groups"):
        read_groups(pd.DataFrame({"town": [f"t{i}" for i in range(1001)]}), ["town"])


@pytest.mark.parametrize(
    ("favorable", "column", "rule", "expected"),
    [
        ("yes", ["YES", "no", "no", "no", "yes"], "said", [1, 0, 0, 0, 1]),
        ("no", ["YES", "no", "no", "no", "yes"], "said", [0, 1, 1, 1, 0]),
        ("yes", [1, 0, 0, 0, 1], "said", [1, 0, 0, 0, 1]),
        ("yes", [0.9, 0.1, 0.2, 0.5, 0.6], "said>0.5", [1, 0, 0, 0, 1]),
        ("no", [1, 0, 0, 0, 1], "said", None),
        ("yes", [0.9, 0.1, 0.2, 0.5, 0.6], "said", None),
    ],
)
def test_decisions_are_read_in_the_labels_terms_or_refused(favorable, column, rule, expected):
    table = PEOPLE.assign(said=column)
    labels = read_labels(table, "hired", favorable)
    if expected is None:
        with pytest.raises(InputError, match="Cannot tell which values"):
            read_decisions(table, rule, labels)
    else:
        assert read_decisions(table, rule, labels).values.tolist() == expected
