"""The training rows as treatments and models may see them."""

from collections.abc import Sequence
from dataclasses import replace

from evenodds.config import Ingest, Settings
from evenodds.core.dataset import Dataset
from evenodds.ingest.ingested import Ingested
from evenodds.tables.rarity import without_rare
from evenodds.treatments.training import TrainingSet


def training_rows(ingested: Ingested, settings: Ingest, columns: Sequence[str] | None = None) -> Dataset:
    """With no category that few people share: a user's own estimator would store whatever it is shown."""
    data = ingested.dataset("train", columns)
    identified = settings.id is not None
    return replace(data, features=without_rare(data.features, index_is_id=identified), identified=identified)


def training_set(ingested: Ingested, settings: Settings, columns: Sequence[str] | None = None) -> TrainingSet:
    data = training_rows(ingested, settings.ingest, columns)
    return TrainingSet(data, settings.train.seed, settings.validation.min_cell_rows)
