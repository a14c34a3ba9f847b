"""The training rows as treatments and models may see them."""

from collections.abc import Sequence
from dataclasses import replace

from evenodds.config import Ingest
from evenodds.core.dataset import Dataset
from evenodds.ingest.ingested import Ingested
from evenodds.tables.rarity import without_rare


def training_rows(ingested: Ingested, settings: Ingest, columns: Sequence[str] | None = None) -> Dataset:
    """With no category that few people share: a user's own estimator would store whatever it is shown."""
    data = ingested.dataset("train", columns)
    return replace(data, features=without_rare(data.features, index_is_id=settings.id is not None))
