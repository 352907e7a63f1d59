"""`checkpoint`: a second run in the backward pass, in place of a graph."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np

from ..arrays.hooks import tracing, transforming, using
from ..arrays.inputs import value_of
from ..arrays.tensor import Tensor
from ..arrays.views import base_of, layout_of
from ..engine.modes import current
from .attach import Arrays, attached, pulled
from .closure import Closure, check_same, frozen
from .tree import leaves, rebuild


def checkpoint(f: Callable[..., Any]) -> Callable[..., Any]:
    """Make a function with the values and gradients of `f`, which keeps only its inputs and runs again backwards."""

    @wraps(f, updated=())
    def keeping_inputs(*args: Any, **kwargs: Any) -> Any:
        if tracing() or not current().recording:  # a compiler would merge the two runs
            return f(*args, **kwargs)
        kept, closure, is_inside = frozen((f, args, kwargs)), Closure(), transforming()
        with using(hook=closure):
            found = leaves(result := f(*args, **kwargs))
            values = _tracked(found)

        def backward(seeds: Arrays, masks: Arrays, results: Arrays, inputs: Arrays) -> Arrays:
            def again(inputs: Arrays) -> Arrays:
                f, args, kwargs = frozen(kept)  # afresh, as it may write to its arguments
                with using(transforming=is_inside):
                    new = closure.replay(lambda: [*_tracked(leaves(f(*args, **kwargs))).values()], inputs)
                check_same(new, results)
                return new

            return pulled(again, inputs, seeds, masks)

        if not (values and closure.inputs):
            return result
        tensors = attached([*map(value_of, values.values())], [*closure.inputs.values()], backward)
        bases = [id(base_of(x)) for x in found]
        for k, tensor in zip(values, tensors, strict=True):
            x, has_other_names = found[k], bases[k] in closure.bases or bases.count(bases[k]) > 1
            if not (has_other_names and isinstance(layout_of(x), np.ndarray)):
                found[k] = tensor
            elif base_of(x) is x and not closure.is_outside(x):  # it stays itself, and its views follow
                x[...] = tensor
        return rebuild(result, found)

    return keeping_inputs


def _tracked(found: list[Any]) -> dict[int, Tensor]:
    """Those that need a gradient, by position. They are copies, as one may be a Tensor from outside."""
    return {k: x.copy() for k, x in enumerate(found) if isinstance(x, Tensor) and x.requires_grad}
