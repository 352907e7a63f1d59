"""Derivatives of functions: grad, value_and_grad, vjp and jvp.

Arguments are numbers, arrays and Tensors, or lists, tuples and dicts of them. The transforms nest in any
order and leave every `.grad` alone. They return Tensors when, while recording, the result depends on a
Tensor that needs a gradient; otherwise they return NumPy values.
"""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

import numpy as np

from ..arrays.complex import check_real
from ..arrays.inputs import snapshot
from ..arrays.tensor import Tensor, wrap
from ..engine.graph import Node
from ..engine.primitive import node_of
from .pullback import Pullback, call_with, publish, variable
from .tree import leaves, leaves_like, rebuild, tree_map

Function = Callable[..., Any]
Argnums = int | Sequence[int]


class Call:
    """One recorded call of `f`, with fresh variables for the arguments at `argnums`."""

    def __init__(self, f: Function, args: Sequence[Any], kwargs: Any, argnums: Argnums, has_aux: bool = False) -> None:
        positions: Any = argnums if hasattr(argnums, "__iter__") else [argnums]
        args, fresh = list(args), {}
        variables: list[Node] = []

        def track(x: Any) -> Tensor:
            variables.append((tensor := variable(x)).node)
            return tensor

        for k in positions:
            if not -len(args) <= k < len(args):
                raise TypeError(f"argnums={argnums} needs argument {k} by position, and {len(args)} were given")
            if k % len(args) in fresh:
                raise ValueError(f"argnums={argnums} names an argument twice")
            args[k] = fresh[k % len(args)] = tree_map(track, args[k])
        # Its shape alone, since the function may rebind what its lists and dicts hold.
        self.inputs = tree_map(id, tuple(fresh.values()) if positions is argnums else args[positions[0]])

        def call() -> tuple[Any, Any]:
            result = f(*args, **kwargs)
            if has_aux and not (isinstance(result, (tuple, list)) and len(result) == 2):
                raise TypeError("with has_aux=True the function must return a pair: (value, aux)")
            value, aux = result if has_aux else (result, ())
            return tree_map(as_output, value), tree_map(lambda x: node_of(x) if isinstance(x, Tensor) else x, aux)

        self.result, self.aux = call_with(variables, call)
        extra = [x for x in leaves(self.aux) if isinstance(x, Node)] if has_aux else ()
        self.pullback = Pullback(variables, leaves(self.result), extra)

    def value(self, record: bool) -> Any:
        return tree_map(lambda x: publish(x, record), self.result)


def real_only(tree: Any) -> Any:
    if any(map(np.iscomplexobj, leaves(tree))):
        raise TypeError("a complex gradient is the conjugate of HIPS autograd's. Pass the real and imaginary parts")
    return tree


def check_function(f: Any, argnums: Any) -> None:
    positions = argnums if isinstance(argnums, (tuple, list, range)) else [argnums]
    if not callable(f) or not all(isinstance(k, (int, np.integer)) for k in positions):
        raise TypeError("a transform takes a function and gives a function, as in grad(f)(x); argnums holds positions")


def as_output(x: object) -> Node:
    if x is None:
        raise TypeError("the function returned None; return the value to differentiate")
    tensor: Any = x if isinstance(x, Tensor) else wrap(snapshot(x))
    return node_of(tensor.astype(np.float64) if tensor.dtype.kind in "iub" else tensor)


def value_and_grad(f: Function, argnums: Argnums = 0, has_aux: bool = False, *, argnum: Any = None) -> Function:
    """Make a function that gives `(f(*args), gradient)`, as `scipy.optimize.minimize(jac=True)` wants.

    `f` returns a scalar. `argnums` picks the argument, or a tuple of arguments, to differentiate by.
    With `has_aux`, `f` returns `(value, aux)` and the result is `((value, aux), gradient)`.
    """
    check_function(f, argnums := argnums if argnum is None else argnum)

    @wraps(f, updated=())
    def value_and_gradient(*args: Any, **kwargs: Any) -> Any:
        if argnum is not None:  # HIPS autograd's spelling
            real_only([args[k] for k in np.ravel(argnum)])
        call = Call(f, args, kwargs, argnums, has_aux)
        out = call.result
        if not isinstance(out, Node) or out.out.size != 1:
            found = f"shape {out.out.shape}" if isinstance(out, Node) else f"a {type(out).__name__}"
            raise ValueError(
                f"a gradient needs a scalar result, and the function returned {found}. "
                "Reduce it with np.sum, use jacobian, or pass has_aux=True for extra results"
            )
        check_real(out.out)
        record = call.pullback.records()
        gradient = rebuild(call.inputs, call.pullback([np.ones(out.out.shape)], record))
        if has_aux:
            aux = tree_map(lambda x: publish(x, record) if isinstance(x, Node) else x, call.aux)
            return (publish(out, record), aux), gradient
        return publish(out, record), gradient

    return value_and_gradient


def grad(f: Function, argnums: Argnums = 0, has_aux: bool = False, *, argnum: Any = None) -> Function:
    """Make a function that gives the gradient of the scalar `f(*args)`, shaped like the argument.

    `argnums` picks the argument, or a tuple of arguments, to differentiate by.
    With `has_aux`, `f` returns `(value, aux)` and the result is `(gradient, aux)`.
    """
    both = value_and_grad(f, argnums, has_aux, argnum=argnum)

    @wraps(f, updated=())
    def gradient(*args: Any, **kwargs: Any) -> Any:
        value, result = both(*args, **kwargs)
        return (result, value[1]) if has_aux else result

    return gradient


def vjp(f: Function, *args: Any) -> tuple[Any, Callable[[Any], tuple[Any, ...]]]:
    """`f(*args)`, and a pullback from a gradient of that result to a tuple of one for each argument."""
    call = Call(f, args, {}, range(len(args)))

    def pullback(g: Any) -> Any:
        seeds = leaves_like(call.result, g, "the incoming gradient")
        return rebuild(call.inputs, call.pullback(seeds, call.pullback.records(seeds)))

    return call.value(call.pullback.records()), pullback


def jvp(f: Function, args: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
    """`f(*args)`, and its derivative in the direction of `tangents`, one for each argument."""
    if not isinstance(args, (tuple, list)):
        raise TypeError("jvp takes tuples of arguments and of tangents: jvp(f, (x,), (v,))")
    call = Call(f, args, {}, range(len(args)))
    seeds = leaves_like(call.inputs, tangents, "tangents")
    record = call.pullback.records(seeds)
    return call.value(record), rebuild(call.result, call.pullback.transposed(record)(seeds, record))
