"""Model files: safetensors with PyTorch's key names. docs/models.md describes the format."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from autograd import Tensor
from autograd.extend import Random, Scalar, assign

from .module import Module, conform, find, match_state
from .optim import Optimizer

FORMAT_VERSION = 1
_OPTIMIZER = "optimizer/"


def _optimizer_state(model: Module, optimizer: Optimizer) -> dict[str, Tensor | Scalar]:
    """The optimiser's state by key. A parameter that is not the model's goes by its position."""
    paths = {id(tensor): path for path, tensor in find(model, Tensor)}
    entries: dict[str, Tensor | Scalar] = {f"{_OPTIMIZER}lr": optimizer._lr}
    for position, (p, state) in enumerate(optimizer._states):
        path = paths.get(id(p), f"#{position}")
        entries |= {f"{_OPTIMIZER}{path}/{name}": entry for name, entry in state.items()}
        if id(p) not in paths:
            entries[_OPTIMIZER + path] = p
    return entries


def _settings(optimizer: Optimizer) -> dict[str, Any]:
    """The public attributes that are numbers or tuples of numbers, such as momentum and betas."""
    return {
        name: np.asarray(setting).tolist()
        for name, setting in vars(optimizer).items()
        if name[0] != "_"
        and all(isinstance(x, (int, float, np.number)) for x in (setting if type(setting) is tuple else [setting]))
    }


def save(model: Module, path: str | os.PathLike[str], optimizer: Optimizer | None = None) -> None:
    """Write the model, and the optimiser's state if given, to a safetensors file, all or nothing."""
    import shutil
    import tempfile

    from safetensors.numpy import save as serialise

    if not isinstance(model, Module):
        raise TypeError(f"save takes the model itself, then the path; got a {type(model).__name__}")
    target = Path(path).resolve()
    arrays = model.state_dict()
    metadata = {
        "deltagrad_format": str(FORMAT_VERSION),
        "random": json.dumps({name: random.state for name, random in find(model, Random)}),
    }
    if optimizer is not None:
        metadata["optimizer"] = json.dumps({"type": type(optimizer).__name__, "settings": _settings(optimizer)})
        for key, entry in _optimizer_state(model, optimizer).items():
            arrays[key] = entry.numpy() if isinstance(entry, Tensor) else np.array(entry.value)
    # safetensors writes an array's memory as it lies, so each must be in C order.
    content = serialise({key: np.asarray(array, order="C") for key, array in arrays.items()}, metadata)

    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot save to {path}: the folder {target.parent} does not exist")
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        draft = Path(folder, "draft")
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)


def _read(path: str | os.PathLike[str]) -> tuple[dict[str, Any], dict[str, str]]:
    from safetensors import SafetensorError, safe_open

    with open(path, "rb") as file:
        start = file.read(4)
    try:
        with safe_open(path, "numpy") as content:  # type: ignore[no-untyped-call,unused-ignore]
            return {key: content.get_tensor(key) for key in content.keys()}, content.metadata() or {}  # noqa: SIM118
    except SafetensorError as error:
        if start == b"PK\x03\x04":
            raise ValueError(
                "it is a zip archive, as torch.save and np.savez write, and nothing is ever unpickled. "
                "Save it with safetensors.torch.save_file(model.state_dict(), path)"
            ) from None
        raise ValueError(f"it is cut short, or is not a safetensors file ({error})") from None
    except (TypeError, AttributeError) as error:
        raise ValueError(f"it holds a dtype that NumPy lacks ({error}); save it as float32") from None


def load(model: Module, path: str | os.PathLike[str], optimizer: Optimizer | None = None) -> None:
    """Fill the model, and the optimiser if given, from a safetensors file. On an error, nothing changes."""
    if not isinstance(model, Module):
        raise TypeError(f"load takes the model to fill, then the path; got a {type(model).__name__}")
    try:
        arrays, metadata = _read(path)
        if (version := int(metadata.get("deltagrad_format", 0))) > FORMAT_VERSION:
            raise ValueError(
                f"it has format {version}, and this release reads up to {FORMAT_VERSION}; upgrade deltagrad"
            )
        saved = {key: arrays.pop(key) for key in list(arrays) if key.startswith(_OPTIMIZER)}
        tensors = match_state(model, arrays)
        seeds = json.loads(metadata["random"]) if version else {}
        attributes = [
            (random, "state", np.uint64(seeds[name])) for name, random in find(model, Random) if name in seeds
        ]
        if optimizer is not None:
            entries = _optimizer_state(model, optimizer)
            attributes += _match_optimizer(optimizer, metadata, entries.keys() ^ saved.keys())
            tensors += [(e, conform(key, saved[key], e)) for key, e in entries.items() if isinstance(e, Tensor)]
            attributes += [(e, "value", saved[key].item()) for key, e in entries.items() if isinstance(e, Scalar)]
    except (ValueError, TypeError, KeyError, OverflowError) as error:
        raise ValueError(f"cannot load {path}: {error}") from None
    for tensor, array in tensors:
        assign(tensor, array)
    for owner, name, setting in attributes:
        setattr(owner, name, setting)


def _match_optimizer(optimizer: Optimizer, metadata: dict[str, str], unmatched: set[str]) -> list[Any]:
    """Check that the file has this optimiser's state, and list the settings to restore."""
    if "optimizer" not in metadata:
        raise ValueError("it holds no optimiser state; leave out optimizer=, or save with it")
    saved = json.loads(metadata["optimizer"])
    if saved["type"] != type(optimizer).__name__:
        raise ValueError(f"it holds the state of {saved['type']}, and the optimiser is {type(optimizer).__name__}")
    if unmatched:
        raise ValueError(f"its optimiser had other parameters than this one: {sorted(unmatched)} do not match")
    settings = {name: saved["settings"][name] for name in _settings(optimizer)}
    return [(optimizer, name, tuple(x) if isinstance(x, list) else x) for name, x in settings.items()]
