"""Small synthetic tables for tests."""

import numpy as np
import pandas as pd


def applicants(rows=3000, seed=0, male_advantage=0.4):
    """Loan applicants. By default men are approved more often, and `hours` is a weak proxy for sex."""
    rng = np.random.default_rng(seed)
    male = rng.random(rows) < 0.55
    skill = rng.normal(size=rows)
    job = rng.choice(["clerk", "nurse", "driver", "teacher"], rows)
    approved = 2.5 * skill + male_advantage * male + 0.6 * (job == "teacher") + rng.logistic(size=rows) > 0.4
    return pd.DataFrame(
        {
            "income": np.round(40 + 10 * skill, 2),
            "hours": np.round(38 + male + 4 * rng.normal(size=rows)),
            "job": job,
            "age": rng.integers(18, 70, rows),
            "sex": np.where(male, "Male", "Female"),
            "approved": np.where(approved, "yes", "no"),
        }
    )
