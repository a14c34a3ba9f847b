"""Batches of images: from the device if all of them fit there, and else streamed from a temporary file."""

import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor

from evenodds._support.arrays import Ints
from evenodds.models.vision.cache import vision_folder
from evenodds.models.vision.devices import Device
from evenodds.models.vision.pictures import Pictures


class Feed:
    """All the pictures, decoded once. They stay on the device, as uint8, if they take at most `room` bytes."""

    def __init__(self, pictures: Pictures, device: Device, room: float) -> None:
        shape = (len(pictures), pictures.size, pictures.size, 3)
        self.device, self.streams = device, np.prod(shape) > room
        if self.streams:
            # Not the system's temporary folder, which is often memory itself. The file has no name to leave behind.
            with tempfile.TemporaryFile(dir=vision_folder("spool")) as file:
                for piece in pictures.pixels():
                    file.write(piece.numpy().data)
                file.flush()
                self._spool = np.memmap(file, np.uint8, "r", shape=shape)
        else:
            self._images = torch.empty(shape, dtype=torch.uint8, device=device.place)
            start = 0
            for piece in pictures.pixels():
                self._images[start : start + len(piece)] = piece
                start += len(piece)

    def batches(self, rows: Ints, size: int) -> Iterator[Tensor]:
        """These rows' images on the device, `size` at a time."""
        if not self.streams:
            yield from (self._images[batch] for batch in torch.tensor(rows, device=self.device.place).split(size))
            return
        with ThreadPoolExecutor(1) as reader:
            coming = reader.submit(self._read, rows[:size])
            for start in range(size, len(rows) + size, size):
                batch = coming.result()
                coming = reader.submit(self._read, rows[start : start + size])  # read while this batch trains
                yield batch.to(self.device.place)

    def _read(self, rows: Ints) -> Tensor:
        return torch.from_numpy(np.asarray(self._spool[rows]))
