"""VGG-16's ImageNet weights, from Hugging Face or from a file."""

import pickle
from pathlib import Path

import torch
from torch import Tensor

from evenodds.errors import InputError, PassingError
from evenodds.models.vision.network import Weights
from evenodds.sources.images import require

HUB_MODEL = "timm/vgg16.tv_in1k"
_HUB_FILE = "model.safetensors"
_CONVOLUTIONS = (0, 2, 5, 7, 10, 12, 14, 17, 19, 21, 24, 26, 28)  # their places in `features`
_DENSE = (("pre_logits.fc1", "classifier.0"), ("pre_logits.fc2", "classifier.3"))  # in timm, and in torchvision


def load_pretrained(file: str | Path | None, dense: bool) -> Weights:
    """The 13 convolutions, and with `dense` the two wide layers after them, under the names that `Network` takes."""
    path = _download() if file is None else Path(file).expanduser()
    stored = _read(path)
    layers: dict[str, tuple[str, ...]] = {f"conv{i}": (f"features.{at}",) for i, at in enumerate(_CONVOLUTIONS)}
    if dense:
        layers |= {f"dense{i}": names for i, names in enumerate(_DENSE)}
    weights = {}
    for layer, names in layers.items():
        name = next((name for name in names if f"{name}.weight" in stored and f"{name}.bias" in stored), None)
        if name is None:
            raise InputError(
                f"The weights in {path} have no layer {names[0]!r}. "
                "Give those of VGG-16 without batch norm, as timm or torchvision saves them."
            )
        for part in ("weight", "bias"):  # copied, since the stored ones are a view of the file
            weights[f"{layer}_{part}"] = stored[f"{name}.{part}"].to(torch.float32, copy=True)
    if dense:
        # `Network` flattens the trunk's output with the channels last.
        first = weights["dense0_weight"].flatten(1).unflatten(1, (len(weights["conv12_bias"]), -1))
        weights["dense0_weight"] = first.transpose(1, 2).flatten(1)
        weights["dense1_weight"] = weights["dense1_weight"].flatten(1)
    return weights


def _download() -> Path:
    require("huggingface_hub")
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    # With a copy at hand the hub is not asked at all, so a retraining neither needs it nor follows its changes.
    if isinstance(cached := try_to_load_from_cache(HUB_MODEL, _HUB_FILE), str):
        return Path(cached)
    try:
        return Path(hf_hub_download(HUB_MODEL, _HUB_FILE))
    except Exception as error:  # the client's errors share no base class
        raise PassingError(
            f"Cannot download {HUB_MODEL} from Hugging Face: {error}\n"
            f"Without a network, fetch its {_HUB_FILE} elsewhere and name that file in the option `weights`."
        ) from error


def _read(path: Path) -> dict[str, Tensor]:
    require("safetensors")
    from safetensors import SafetensorError
    from safetensors.torch import load_file

    if not path.is_file():
        raise InputError(f"The weights file {path} does not exist. Leave `weights` out to download {HUB_MODEL}.")
    try:
        return dict(load_file(path) if path.suffix == ".safetensors" else torch.load(path, "cpu", weights_only=True))
    except (SafetensorError, pickle.UnpicklingError, RuntimeError, EOFError, LookupError, TypeError) as error:
        raise InputError(f"{path} is neither a whole safetensors file nor a PyTorch state dict.") from error
