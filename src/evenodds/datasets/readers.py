"""Each publisher's format, read into a table with readable names and values."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd

_ADULT = (
    "age workclass fnlwgt education education-num marital-status occupation relationship race sex "
    "capital-gain capital-loss hours-per-week native-country income"
)
_COMPAS = (
    "id sex age age_cat race juv_fel_count juv_misd_count juv_other_count priors_count c_charge_degree "
    "c_charge_desc two_year_recid"
)
_HEART = (
    "age sex chest_pain resting_pressure cholesterol high_sugar resting_ecg max_heart_rate exercise_angina "
    "st_depression st_slope vessels thallium disease"
)
_DRUG = (
    "id age gender education country ethnicity neuroticism extraversion openness agreeableness "
    "conscientiousness impulsiveness sensation_seeking"
)
_COCAINE_COLUMN = 20
_ETHNICITIES = {
    "-0.50212": "Asian",
    "-1.10702": "Black",
    "1.90725": "Black and Asian",
    "0.12600": "White and Asian",
    "-0.22166": "White and Black",
    "0.11440": "Other",
    "-0.31685": "White",
}
_ECG = (
    "age sex height weight qrs_duration pr_interval qt_interval t_interval p_interval qrs_angle t_angle p_angle "
    "qrst_angle j_angle heart_rate"
)
_ECG_LEADS = "di dii diii avr avl avf v1 v2 v3 v4 v5 v6"
_ECG_PER_LEAD = (
    "q_width r_width s_width r2_width s2_width deflections ragged_r diphasic_r ragged_p diphasic_p ragged_t diphasic_t",
    "jj_height q_height r_height s_height r2_height s2_height p_height t_height qrs_area qrst_area",
)

# Column k holds codes "A{k}{i}", with i counted from the number given. Numeric columns have None.
_GERMAN: dict[str, tuple[int, str] | None] = {
    "checking_account": (1, "overdrawn, under 200 DM, 200 DM or more, no account"),
    "months": None,
    "credit_history": (0, "nothing owed, repaid at this bank, paid so far, past delays, critical"),
    "purpose": (
        0,
        "new car, used car, furniture, radio or television, appliances, repairs, education, holiday, "
        "retraining, business, other",
    ),
    "amount": None,
    "savings": (1, "under 100 DM, 100 to 500 DM, 500 to 1000 DM, 1000 DM or more, no known account"),
    "employed": (1, "unemployed, under 1 year, 1 to 4 years, 4 to 7 years, 7 years or more"),
    "installment_rate": None,
    "sex": (1, "Male, Female, Male, Male, Female"),  # the codes also tell marital status, which would give sex away
    "other_debtors": (1, "nobody, co-applicant, guarantor"),
    "residence_years": None,
    "property": (1, "real estate, savings or insurance, car or other, no known property"),
    "age": None,
    "other_plans": (1, "bank, stores, no plans"),
    "housing": (1, "rents, owns, free"),
    "existing_credits": None,
    "job": (1, "unskilled non-resident, unskilled resident, skilled, highly skilled"),
    "dependents": None,
    "telephone": (1, "no, yes"),
    "foreign_worker": (1, "yes, no"),
    "credit": None,
}


def adult(*paths: Path) -> pd.DataFrame:
    parts = [pd.read_csv(path, names=_ADULT.split(), skipinitialspace=True, comment="|") for path in paths]
    table = pd.concat(parts, ignore_index=True)
    return table.assign(income=table["income"].str.rstrip("."))


def compas(path: Path) -> pd.DataFrame:
    """Only the columns that a model uses: the file also names the defendants."""
    return pd.read_csv(path, usecols=_COMPAS.split())


def compas_screened(path: Path) -> pd.DataFrame:
    """The defendants who were screened within 30 days of their arrest."""
    table = pd.read_csv(path, usecols=[*_COMPAS.split(), "days_b_screening_arrest"])
    in_time = table.pop("days_b_screening_arrest").abs() <= 30
    return table[in_time].reset_index(drop=True)


def heart(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, names=_HEART.split(), na_values="?").dropna(ignore_index=True)


def semicolons(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, sep=";")


def german(path: Path) -> pd.DataFrame:
    table = pd.read_csv(path, sep=" ", names=list(_GERMAN))
    for position, (name, coding) in enumerate(_GERMAN.items(), 1):
        if coding is not None:
            first, values = coding
            table[name] = table[name].map({f"A{position}{i}": v for i, v in enumerate(values.split(", "), first)})
    return table.assign(credit=table["credit"].map({1: "good", 2: "bad"}))


def default(path: Path) -> pd.DataFrame:
    # Unlike read_csv, read_excel does not unpack gzip.
    with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as opened:
        table = pd.read_excel(opened, header=1, engine="calamine").rename(columns=str.lower)
    defaulted = table.pop("default payment next month")
    return table.assign(sex=table["sex"].map({1: "Male", 2: "Female"}), default=defaulted.map({0: "no", 1: "yes"}))


def drug(path: Path) -> pd.DataFrame:
    """Age, education and country keep the numbers that the publisher derived for them."""
    names = _DRUG.split()
    raw = pd.read_csv(path, header=None, dtype={names.index("ethnicity"): str})
    table = raw.iloc[:, : len(names)].set_axis(names, axis=1)
    return table.assign(
        gender=np.where(table["gender"] > 0, "Female", "Male"),
        ethnicity=table["ethnicity"].map(_ETHNICITIES),
        cocaine=np.where(raw[_COCAINE_COLUMN] == "CL0", "never", "used"),
    )


def arrhythmia(path: Path) -> pd.DataFrame:
    per_lead = [f"{lead}_{name}" for block in _ECG_PER_LEAD for lead in _ECG_LEADS.split() for name in block.split()]
    table = pd.read_csv(path, names=[*_ECG.split(), *per_lead, "diagnosis"], na_values="?")
    return table.assign(sex=table["sex"].map({0: "Male", 1: "Female"}))
