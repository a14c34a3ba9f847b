"""The training rows as treatments and models may see them."""

from collections.abc import Sequence
from dataclasses import replace

from evenodds.config import Settings
from evenodds.ingest.ingested import Ingested
from evenodds.tables.rarity import without_rare
from evenodds.treatments.training import TrainingSet


def training_set(ingested: Ingested, settings: Settings, columns: Sequence[str] | None = None) -> TrainingSet:
    """With no category that few people share: a user's own estimator would store whatever it is shown."""
    data, identified = ingested.dataset("train", columns), settings.ingest.id is not None
    data = replace(data, features=without_rare(data.features, index_is_id=identified), identified=identified)
    return TrainingSet(data, settings.train.seed, settings.validation.min_cell_rows)
