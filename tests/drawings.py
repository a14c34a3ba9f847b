"""Small drawn images, and a VGG-16 a few channels wide, so that tests need no download and little time."""

import io

import numpy as np
import pandas as pd
from PIL import Image

SIZE = 32
_WIDTHS = (8, 8, 8, 8, 16, 16, 16, 24, 24, 24, 24, 24, 24)
_PLACES = (0, 2, 5, 7, 10, 12, 14, 17, 19, 21, 24, 26, 28)


def thin_weights():
    """Random weights under timm's names. Each layer also passes its input on, so that the last still sees the image."""
    import torch

    draws, weights, channels = torch.Generator().manual_seed(0), {}, 3
    for place, width in zip(_PLACES, _WIDTHS, strict=True):
        kernels = torch.randn(width, channels, 3, 3, generator=draws) * 0.3 / (9 * channels) ** 0.5
        kernels[range(width), [i % channels for i in range(width)], 1, 1] += 1
        weights |= {
            f"features.{place}.weight": kernels,
            f"features.{place}.bias": torch.full((width,), 0.0 if place else 2.0),
        }
        channels = width
    for name, inputs in (("fc1", channels), ("fc2", 32)):
        weights[f"pre_logits.{name}.weight"] = torch.randn(32, inputs, 1, 1, generator=draws) / inputs**0.5
        weights[f"pre_logits.{name}.bias"] = torch.zeros(32)
    return weights


def encoded(image, kind="PNG", **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def draw(folder, count, seed=0):
    """A table of images. Green hints at the label; red or blue is the team, and reds are hired far more often."""
    rng = np.random.default_rng(seed)
    red = rng.random(count) < 0.5
    hired = rng.random(count) < np.where(red, 0.8, 0.2)
    colours = np.column_stack([60 + 120 * red, 95 + 50 * hired + rng.normal(0, 25, count), 180 - 120 * red])
    folder.mkdir(parents=True, exist_ok=True)
    paths = [str(folder / f"{seed}-{row}.png") for row in range(count)]
    for path, colour in zip(paths, colours, strict=True):
        Image.fromarray((colour + rng.normal(0, 6, (16, 16, 3))).clip(0, 255).astype(np.uint8)).save(path)
    return pd.DataFrame({"photo": paths, "team": np.where(red, "red", "blue"), "hired": np.where(hired, "yes", "no")})
