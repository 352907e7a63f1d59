"""Model files: safetensors with PyTorch's key names. docs/guarantees.md describes the format."""

import json
import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from autograd import Tensor
from autograd.extend import Scalar

from ..contents import distinct, find, join, members, parts
from ..data import COLUMNS, keep_columns
from ..module import Module
from ..optim import Optimizer
from ..parameters import Inventory, fill
from ..snapshot import Snapshot, cell
from .settings import Json, pack, unpack

FORMAT_VERSION = 2
_OPTIMIZER = "optimizer/"
_RECORDS = ("model", "random", "optimizer", "complex")  # the metadata that is JSON


def _optimizer_state(model: Module, optimizer: Optimizer) -> dict[str, Tensor | Scalar]:
    """The optimiser's state by key. A parameter that is not the model's goes by its position."""
    paths = {id(tensor): path for path, tensor in find(model, Tensor)}
    entries: dict[str, Tensor | Scalar] = {f"{_OPTIMIZER}lr": optimizer._lr}
    for position, (p, state) in enumerate(optimizer._states):
        path = paths.get(id(p), f"#{position}")
        entries |= {f"{_OPTIMIZER}{path}/{name}": entry for name, entry in state.items()}
        if id(p) not in paths:
            entries[_OPTIMIZER + path] = p
    if wrong := [key for key, entry in entries.items() if not isinstance(entry, (Tensor, Scalar))]:
        raise TypeError(f"an optimiser's state holds Tensors and Scalars, and {wrong[0]} is neither")
    return entries


def _settings(optimizer: Optimizer, arrays: dict[str, np.ndarray]) -> Json:
    """Its attributes that are data, such as momentum and betas."""
    weights = {id(x) for p, state in optimizer._states for x in (p, *state.values())}
    return pack(vars(optimizer).items(), _OPTIMIZER, arrays, weights)


def _record(model: Module, declared: Mapping[str, Tensor], added: list[str], arrays: dict[str, np.ndarray]) -> Json:
    """Each module's data, whose arrays go into `arrays`, and the description of all else but the weights.

    A Tensor that was `added` may be a parameter or an input that `forward` kept, so it is both a weight and data.
    """
    from .descriptions import describe

    ids = {id(tensor) for path, tensor in declared.items() if path not in added}
    data = {path: pack(members(module) or (), path, arrays, ids) for path, module in find(model, Module)}
    data_paths = [join(path, name) for path, packed in data.items() for name in packed]
    return {"data": data, "arrays": list(arrays), "added": added, **describe(model, data_paths, ids)}


def _cells(model: Module, optimizer: Optimizer | None) -> dict[str, tuple[object, str]]:
    """The generators and Scalars of both, by key."""
    held = [] if optimizer is None else [(_OPTIMIZER + name, x) for name, x in vars(optimizer).items()]
    return {key: place for key, item in [*find(model, object), *held] if (place := cell(item))}


def save(model: Module, path: str | os.PathLike[str], optimizer: Optimizer | None = None) -> None:
    """Write the model, and the optimiser's state if given, to a safetensors file, all or nothing."""
    import shutil

    from safetensors.numpy import save as serialise

    if not isinstance(model, Module):
        raise TypeError(f"save takes the model itself, then the path; got a {type(model).__name__}")
    target, inventory = Path(path).resolve(), Inventory(model).complete()
    arrays: dict[str, np.ndarray] = {}
    record = _record(model, inventory.declared, inventory.added(), arrays)
    arrays |= {key: tensor.numpy() for key, tensor in distinct(inventory.declared.items())}
    arrays |= {key: inventory.declared[key].numpy() for key in record["added"]}
    records = {"model": record, "random": {key: getattr(*place) for key, place in _cells(model, optimizer).items()}}
    if optimizer is not None:
        records["optimizer"] = {"type": type(optimizer).__name__, "settings": _settings(optimizer, arrays)}
        for key, entry in _optimizer_state(model, optimizer).items():
            arrays[key] = entry.numpy() if isinstance(entry, Tensor) else np.array(entry.value)
    records["complex"] = [key for key, array in arrays.items() if array.dtype == np.complex128]  # safetensors lacks it
    arrays |= {key: np.stack([arrays[key].real, arrays[key].imag], -1) for key in records["complex"]}
    metadata = {key: json.dumps(record, default=np.ndarray.tolist) for key, record in records.items()}
    metadata["deltagrad_format"] = str(FORMAT_VERSION)
    # safetensors writes an array's memory as it lies, so each must be in C order.
    content = serialise({key: np.asarray(array, order="C") for key, array in arrays.items()}, metadata)

    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot save to {path}: the folder {target.parent} does not exist")
    draft = target.with_name(f".{os.urandom(8).hex()}.draft")  # on Windows, tempfile's would keep owner-only rights
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _read(path: str | os.PathLike[str]) -> tuple[dict[str, np.ndarray], dict[str, str]]:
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


def load(
    model: Module, path: str | os.PathLike[str], optimizer: Optimizer | None = None, *, weights_only: bool = False
) -> None:
    """Make the model, and the optimiser if given, what they were when saved. On an error, nothing changes.

    With `weights_only`, the model keeps its own settings, and its classes and functions may differ.
    """
    if not isinstance(model, Module):
        raise TypeError(f"load takes the model to fill, then the path; got a {type(model).__name__}")
    state = [] if optimizer is None else [optimizer, *_optimizer_state(model, optimizer).values()]
    try:
        arrays, metadata = _read(path)
        if (version := int(metadata.get("deltagrad_format", 0))) > FORMAT_VERSION:
            raise ValueError(
                f"it has format {version}, and this release reads up to {FORMAT_VERSION}; upgrade deltagrad"
            )
        records = {key: json.loads(metadata[key]) for key in _RECORDS if version and key in metadata}
        arrays |= {key: arrays[key].view(np.complex128)[..., 0] for key in records.get("complex", ())}
        with Snapshot([*parts(model), *state]):
            _load_model(model, arrays, records.get("model"), weights_only)
            if optimizer is not None:
                _load_optimizer(model, optimizer, arrays, records.get("optimizer"))
            for key, place in _cells(model, optimizer).items():
                if key in records.get("random", ()):
                    setattr(*place, records["random"][key])
    except (ValueError, TypeError, KeyError, OverflowError) as error:
        raise ValueError(f"cannot load {path}: {error}") from None


def _load_model(model: Module, arrays: dict[str, np.ndarray], saved: Json, weights_only: bool) -> None:
    from .descriptions import compare

    inventory, saved = Inventory(model).complete(), saved or {}
    added, data = saved.get("added", []), saved.get("data", {})
    places = {key: p for key, p in inventory.parameters.items() if key in added}
    filled = {key for key, p in places.items() if weights_only or arrays[key].shape == p.shape}  # the rest is data
    not_weights = {*saved.get("arrays", ()), *added, *(key for key in arrays if key.startswith(_OPTIMIZER))} - filled
    needed = [key for key in inventory.declared if key not in added]
    fill(inventory.tensors, {key: x for key, x in arrays.items() if key not in not_weights}, needed)
    keep_columns(model, data.get("", {}).get(COLUMNS, ()))  # they belong to the weights
    if weights_only or not saved:
        return
    now = _record(model, inventory.declared, added, {})
    compare(saved, now, model)
    for path, module in find(model, Module):
        own = data.get(path, {"training": model.training})
        own["training"] = own["training"] and module.training  # a load never turns dropout on
        unpack(module, own, now["data"][path], arrays)


def _load_optimizer(model: Module, optimizer: Optimizer, arrays: dict[str, np.ndarray], saved: Json) -> None:
    if saved is None:
        raise ValueError("it holds no optimiser state; leave out optimizer=, or save with it")
    if saved["type"] != type(optimizer).__name__:
        raise ValueError(f"it holds the state of {saved['type']}, and the optimiser is {type(optimizer).__name__}")
    entries = _optimizer_state(model, optimizer)
    keys = {key for key in arrays if key.startswith(_OPTIMIZER) and not key.startswith(f"{_OPTIMIZER}.")}
    if unmatched := keys ^ entries.keys():
        raise ValueError(f"its optimiser had other parameters than this one: {sorted(unmatched)} do not match")
    tensors = {key: entry for key, entry in entries.items() if isinstance(entry, Tensor)}
    fill(tensors, {key: arrays[key] for key in tensors}, tensors)
    for key, entry in entries.items():
        if isinstance(entry, Scalar):
            entry.value = arrays[key].item()
    unpack(optimizer, saved["settings"], _settings(optimizer, {}), arrays)
