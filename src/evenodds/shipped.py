"""A trained model as it is stored and served: raw rows in, the user's own label values out."""

import pickle
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from evenodds._support.arrays import Bools, Floats
from evenodds._support.own_code import OwnCode
from evenodds._support.requirements import differences
from evenodds.core.target import Target
from evenodds.errors import InputError
from evenodds.sources import images
from evenodds.tables.domain import Domain
from evenodds.tables.schema import Schema
from evenodds.tables.screening import NO_WAIVERS, Screening, Waivers

if TYPE_CHECKING:
    from evenodds.training.classifier import FairClassifier

FORMAT = 2  # 1 had no domain
MODEL_FILE = "evenodds.model"
OUTPUTS = ("prediction", "score", "refusal")
# Stored models name their classes. When a module moves, add its old and new name.
MOVED = {
    "evenodds.classifier": "evenodds.training.classifier",
    "evenodds.encoding": "evenodds.tables.encoding",
    "evenodds.equalize": "evenodds.models.equalize",
    "evenodds.groups": "evenodds.core.groups",
    "evenodds.schema": "evenodds.tables.schema",
    "evenodds.stacking": "evenodds.training.stacking",
}


@dataclass(frozen=True, eq=False)
class ShippedModel:
    classifier: "FairClassifier"
    features: tuple[str, ...]
    schema: Schema | None  # None for an image model, whose one feature is the image
    classes: tuple[Any, Any]  # unfavourable, favourable
    domain: Domain | None = None  # None for an image model
    # These two belong to one use of the model, and are not stored.
    waivers: Waivers = NO_WAIVERS
    code: OwnCode | None = None

    def predict(self, rows: Any, params: Any = None) -> pd.DataFrame:
        """`prediction` and `score` for each raw row, or else its `refusal`. Raises if most rows are unlike training.

        `params` is part of MLflow's calling convention.
        """
        screening = self.screening()
        decisions = self.predict_part(pd.DataFrame(rows), screening)
        screening.finish()
        return decisions

    def screening(self) -> Screening:
        return Screening(self.domain or Domain({}), self.waivers)

    def predict_part(self, rows: pd.DataFrame, screening: Screening) -> pd.DataFrame:
        """As `predict`, for one part of the batch that `screening` follows. Finish that before using any decision."""
        if self.schema is None:
            sources, faults = images.screened(self._images(rows))
            inputs = pd.DataFrame({self.features[0]: sources}, dtype=object)
        else:
            inputs, strays = self.schema.apply_marking(rows)
            faults = screening.faults(inputs, strays)
        refusals = _joined(faults, len(rows))
        decided = refusals == ""
        scores = np.full(len(rows), np.nan)
        scores[decided] = self._scores(inputs if decided.all() else inputs[decided])
        prediction: Any = Target(self.classes).predictions(scores)
        if not decided.all():  # pandas' own types keep labels such as 0 and 1 whole beside a gap
            prediction = pd.array(prediction, dtype="str") if prediction.dtype.kind == "U" else pd.array(prediction)
            prediction[~decided] = None
        refusal = pd.array(np.where(decided, np.array(None), refusals), dtype="str")
        return pd.DataFrame(dict(zip(OUTPUTS, (prediction, scores, refusal), strict=True)), index=rows.index)

    def score(self, rows: pd.DataFrame) -> Floats:
        """The probability of the favourable value, however unlike training the rows are."""
        if self.schema is None:
            return self._scores(pd.DataFrame({self.features[0]: images.from_request(self._images(rows))}, dtype=object))
        return self._scores(self.schema.apply(rows))

    def own_code(self) -> AbstractContextManager[None]:
        """A block in which the user's modules are the ones that this version was logged with."""
        return self.code.active() if self.code else nullcontext()

    def with_files(self, rows: pd.DataFrame, folder: Path) -> pd.DataFrame:
        """Rows of the user's own file, whose image column may name files, relative to `folder`."""
        if self.schema is not None:
            return rows
        paths = images.located(self._images(rows), folder)
        return rows.assign(**{self.features[0]: pd.Series(paths, rows.index, object)})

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
        if model.domain is None and model.schema is not None:
            return replace(model, domain=Domain.implied_by(model.schema, model.classifier.encoder_))
        return model

    def _scores(self, inputs: pd.DataFrame) -> Floats:
        if not len(inputs):
            return np.empty(0)
        if self.domain is not None:
            inputs = self.domain.with_others(inputs)
        with self.own_code():
            return np.asarray(self.classifier.predict_proba(inputs)[:, 1])

    def _images(self, rows: pd.DataFrame) -> "pd.Series[Any]":
        if self.features[0] not in rows:
            raise InputError(f"The model needs the image column {self.features[0]!r}, which these rows lack.")
        return rows[self.features[0]]


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return super().find_class(MOVED.get(module, module), name)


def load_logged(folder: Path, name: str = "The model") -> ShippedModel:
    """The model in an MLflow model's folder, with its own copy of the user's code. `name` is for messages."""
    file = folder / "data" / MODEL_FILE
    if not file.is_file():
        raise InputError(f"{name} cannot be loaded: its artifacts lack {MODEL_FILE}. Restore them, or retrain.")
    own = [path for path in folder.glob("code/*") if path.name not in ("evenodds", "__pycache__")]
    code = OwnCode(own) if own else None
    changed = differences(folder / "requirements.txt")
    try:
        with code.active() if code else nullcontext():
            model = replace(ShippedModel.load(file), code=code)
        if changed and model.domain and model.schema:  # other versions may unpickle a model that they cannot run
            model.score(model.domain.example(model.schema))
    except InputError:
        raise
    except Exception as error:  # unpickling runs other libraries' code, which can fail in any way
        way_out = f"It needs {', '.join(changed)}. Install that" if changed else "Restore its artifacts"
        raise InputError(
            f"{name} cannot be loaded ({type(error).__name__}: {error}). {way_out}, or retrain."
        ) from error
    return model


def _joined(faults: Mapping[str, Bools], rows: int) -> Any:
    """Each row's reasons as one text, which is empty for a sound row."""
    texts = np.full(rows, "", object)
    for reason, faulty in faults.items():
        texts[faulty & (texts != "")] += "; "
        texts[faulty] += reason
    return texts


def _load_pyfunc(path: str, model_config: Mapping[str, Any] | None = None) -> ShippedModel:
    """MLflow's entry point. Registered models name this module and function, so neither may move."""
    return replace(load_logged(Path(path).parents[1]), waivers=Waivers(**(model_config or {})))
