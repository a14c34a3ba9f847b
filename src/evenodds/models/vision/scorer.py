"""A fitted network as it is stored: NumPy arrays, which load on any machine and under any version of torch."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch

from evenodds._support.arrays import Floats, Ints
from evenodds.models.vision.cache import FeatureCache, fingerprint
from evenodds.models.vision.decision import LastLayer
from evenodds.models.vision.devices import Device, find_device
from evenodds.models.vision.network import Network, Weights, feature_widths
from evenodds.models.vision.pictures import Pictures
from evenodds.models.vision.ridge import Head
from evenodds.models.vision.tuning import outputs_of

_OF_THIS_PROCESS = ("device", "network", "cache", "trained_here")


class Scorer:
    """From images to log odds: the network, a `head` if the network is a frozen trunk, and the last layer."""

    head: Head | None = None
    decision: LastLayer
    wanted = "auto"  # the device to look for once loaded
    # Only the process that trains adds to the cache. A stored model keeps nothing of the people whom it scores.
    trained_here = False

    def __init__(self, weights: Weights, size: int, device: Device) -> None:
        self.arrays = {name: tensor.detach().cpu().numpy() for name, tensor in weights.items()}
        self.size, self.device, self.trained_here = size, device, True

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in _OF_THIS_PROCESS}

    @cached_property
    def device(self) -> Device:
        return find_device(self.wanted)

    @cached_property
    def network(self) -> Network:
        weights = {name: torch.tensor(array) for name, array in self.arrays.items()}
        return self.device.holding(Network(weights, frozen=5))

    @cached_property
    def cache(self) -> FeatureCache:
        trunk = fingerprint(self.arrays.values(), self.size, self.device.place.type)
        return FeatureCache(trunk, sum(feature_widths(self.arrays, self.size)), read_only=not self.trained_here)

    def features(self, pictures: Pictures, rows: Ints) -> Iterator[Floats]:
        return pictures.features(rows, lambda: self.network, self.device)

    def log_odds(self, images: Sequence[Any]) -> Floats:
        if not images:
            return np.empty(0)
        with self.device.borrowed():
            if self.head is None:
                outputs = outputs_of(self.network, Pictures(images, self.size).pixels("Scoring"), self.device)
            else:
                outputs = self.head.outputs(
                    self.features(Pictures(images, self.size, self.cache), np.arange(len(images)))
                )
        return self.decision.log_odds(outputs)
