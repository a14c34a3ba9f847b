"""The peer of benchmarks.size: the script that one would write without evenodds. It checks and tracks nothing."""

import sys

import pandas as pd
from fairlearn.metrics import MetricFrame, false_positive_rate, true_positive_rate
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler


def main(path: str) -> None:
    table = pd.read_csv(path, parse_dates=["applied"])
    table["applied"] = table["applied"].astype("int64")
    train, test = train_test_split(table, test_size=0.3, random_state=0)
    barred = ["approved", "sex", "race"]
    encoder = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), make_column_selector(dtype_include="number")),
        (OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_exclude="number")),
    )
    model = make_pipeline(encoder, LogisticRegression(max_iter=1000))  # the default 100 does not converge here
    model.fit(train.drop(columns=barred), train["approved"] == "yes")
    frame = MetricFrame(
        metrics={"accuracy": accuracy_score, "tpr": true_positive_rate, "fpr": false_positive_rate},
        y_true=test["approved"] == "yes",
        y_pred=model.predict(test.drop(columns=barred)),
        sensitive_features=test[["sex", "race"]],
    )
    print(frame.overall, frame.by_group, sep="\n")


if __name__ == "__main__":
    main(sys.argv[1])
