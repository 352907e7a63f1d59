"""Errors that give our names for PyTorch's. None of theirs is a second spelling."""

import inspect
from collections.abc import Callable, Iterable
from functools import wraps
from typing import NoReturn, ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")

CLASSES = {"CrossEntropyLoss": "cross_entropy", "BCEWithLogitsLoss": "binary_cross_entropy_with_logits"}
CLASSES |= {"MSELoss": "mse_loss", "LeakyReLU": "leaky_relu", "BatchNorm1d": "BatchNorm", "BatchNorm2d": "BatchNorm"}
_KEYWORDS = {"in_features": "n_in", "out_features": "n_out", "num_features": "n", "normalized_shape": "n"}
_KEYWORDS |= {"in_channels": "channels", "out_channels": "filters", "kernel_size": "size", "negative_slope": "slope"}
_KEYWORDS |= {"num_embeddings": "count", "embedding_dim": "size", "dim": "axis", "keepdim": "keepdims"}


def refuse(name: str, f: Callable[..., object], keywords: Iterable[str]) -> NoReturn:
    """For a call that does not fit the signature of `f`."""
    ours = [p.name for p in inspect.signature(f).parameters.values() if p.name != "self" and p.kind != p.VAR_KEYWORD]
    cures = [f"{_KEYWORDS[word]}= for {word}=" for word in keywords if _KEYWORDS.get(word) in ours]
    cure = f"; write {', '.join(cures)}" if cures else ""
    raise TypeError(f"these arguments do not fit nn.{name}({', '.join(ours)}){cure}") from None


def explained(f: Callable[P, R]) -> Callable[P, R]:
    """Gives a function or a constructor that error. An activation takes `**unknown` instead, which costs no call."""

    @wraps(f)
    def checked(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            return f(*args, **kwargs)
        except TypeError as error:
            if error.__traceback__ and error.__traceback__.tb_next:  # it came from inside f
                raise
            refuse(type(args[0]).__name__ if f.__name__ == "__init__" else f.__name__, f, kwargs)

    return checked
