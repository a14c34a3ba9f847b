"""A trained model as it is stored and served: raw rows in, the user's own label values out."""

import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from evenodds._support.arrays import Bools, Floats
from evenodds.errors import InputError
from evenodds.sources.images import from_request, located
from evenodds.tables.schema import Schema

if TYPE_CHECKING:
    from evenodds.training.classifier import FairClassifier

FORMAT = 1
# Stored models name their classes. When a module moves, add its old and new name.
MOVED = {
    "evenodds.classifier": "evenodds.training.classifier",
    "evenodds.encoding": "evenodds.tables.encoding",
    "evenodds.equalize": "evenodds.models.equalize",
    "evenodds.groups": "evenodds.core.groups",
    "evenodds.schema": "evenodds.tables.schema",
    "evenodds.stacking": "evenodds.training.stacking",
}


def decide(scores: Floats) -> Bools:
    """The favourable decision, as `FairClassifier.predict` takes it."""
    return scores > 0.5


@dataclass(frozen=True, eq=False)
class ShippedModel:
    classifier: "FairClassifier"
    features: tuple[str, ...]
    schema: Schema | None  # None for an image model, whose one feature is the image
    classes: tuple[Any, Any]  # unfavourable, favourable

    def predict(self, rows: Any, params: Any = None) -> pd.DataFrame:
        """`prediction` and `score` for each raw row. `params` is part of MLflow's calling convention."""
        rows = pd.DataFrame(rows)
        scores = self.score(rows)
        prediction = np.asarray(self.classes)[decide(scores).astype(int)]
        return pd.DataFrame({"prediction": prediction, "score": scores}, index=rows.index)

    def score(self, rows: pd.DataFrame) -> Floats:
        """The probability of the favourable value."""
        if self.schema is not None:
            inputs = self.schema.apply(rows)
        else:
            inputs = pd.DataFrame({self.features[0]: from_request(self._images(rows))}, dtype=object)
        return np.asarray(self.classifier.predict_proba(inputs)[:, 1]) if len(rows) else np.empty(0)

    def with_files(self, rows: pd.DataFrame, folder: Path) -> pd.DataFrame:
        """Rows of the user's own file, whose image column may name files, relative to `folder`."""
        if self.schema is not None:
            return rows
        return rows.assign(**{self.features[0]: pd.Series(located(self._images(rows), folder), rows.index, object)})

    def save(self, path: Path) -> None:
        with path.open("wb") as file:
            pickle.dump({"format": FORMAT}, file)
            pickle.dump(self, file, protocol=5)

    @staticmethod
    def load(path: Path | str) -> "ShippedModel":
        """Like any pickle, a model file can run code: load only your own."""
        with Path(path).open("rb") as file:
            if (found := pickle.load(file)["format"]) > FORMAT:
                raise InputError(f"The model has format {found}, and this evenodds reads {FORMAT}. Upgrade evenodds.")
            model: ShippedModel = _Unpickler(file).load()
        return model

    def _images(self, rows: pd.DataFrame) -> "pd.Series[Any]":
        if self.features[0] not in rows:
            raise InputError(f"The model needs the image column {self.features[0]!r}, which these rows lack.")
        return rows[self.features[0]]


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return super().find_class(MOVED.get(module, module), name)


def _load_pyfunc(path: str) -> ShippedModel:
    """MLflow's entry point. Registered models name this module and function, so neither may move."""
    return ShippedModel.load(path)
