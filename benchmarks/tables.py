"""A synthetic loan book of any size, with 30 mixed columns."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

_PIECE = 500_000
_CATEGORIES = (2, 3, 4, 5, 6, 8, 12, 20, 50, 5000)


def loans(rows: int, seed: int = 0) -> pa.Table:
    """8 fractions and 8 whole numbers (some missing), 10 categories, a date, two sensitive columns and the label."""
    rng = np.random.default_rng(seed)
    sex, race = rng.integers(2, size=rows), rng.choice(4, rows, p=[0.6, 0.2, 0.15, 0.05])
    score = 0.4 * sex - 0.3 * (race > 0) + rng.logistic(size=rows)
    columns: dict[str, Any] = {}
    for i in range(8):
        signal = rng.normal(size=rows) + 0.3 * sex * (i == 0)
        score += signal / (i + 1)
        gaps = rng.random(rows) < 0.05 * (i % 4 == 3)
        columns[f"amount_{i}"] = pa.array(np.round(1000 + 200 * signal, 2), mask=gaps)
        columns[f"count_{i}"] = rng.poisson(3 * (i + 1), rows)
    score += 0.5 * (columns["count_0"] > 4) * (columns["count_1"] > 5)
    for i, size in enumerate(_CATEGORIES):
        codes = (size * rng.random(rows) ** 2).astype(int)
        score += 0.3 * np.sin(codes + i)
        columns[f"kind_{i}"] = pa.array([f"type {code}" for code in range(size)]).take(codes)
    columns["applied"] = np.datetime64("2020-01-01") + rng.integers(1500, size=rows)
    columns["sex"] = pa.array(["Female", "Male"]).take(sex)
    columns["race"] = pa.array(["White", "Black", "Asian", "Other"]).take(race)
    columns["approved"] = pa.array(["no", "yes"]).take((score > 1).astype(int))
    return pa.table(columns)


def write_loans(path: Path, rows: int) -> None:
    options = pyarrow.csv.WriteOptions(quoting_style="none")
    with pyarrow.csv.CSVWriter(path, loans(1).schema, write_options=options) as writer:
        for start in range(0, rows, _PIECE):
            writer.write_table(loans(min(_PIECE, rows - start), seed=start))
