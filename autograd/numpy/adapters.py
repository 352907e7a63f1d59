"""What `autograd.numpy` does to a function's arguments and to its results."""

import inspect
from collections.abc import Callable, Sequence
from functools import cache, partial, wraps
from typing import Any

import numpy as np

from ..arrays.dispatch import dispatch
from ..arrays.hooks import tracing, transforming
from ..arrays.inputs import as_operand, holds_operands
from ..arrays.operand import Operand
from ..arrays.tensor import Tensor, wrap
from ..arrays.ties import selects
from ..arrays.views import base_of
from ..engine.primitive import node_of
from ..transforms.tree import tree_map
from .conversions import CONVERSIONS, joined, vectorize

# These take a list of arrays, which must stay a list.
_JOINS = {np.concatenate, np.stack, np.hstack, np.vstack, np.dstack, np.column_stack, np.block}
_JOINS |= {np.select, np.choose, np.piecewise, np.linalg.multi_dot}
_UNASKED = {np.take, np.pad}  # NumPy looks for a Tensor in their first argument alone
_CALL_BACK = {np.piecewise, np.apply_along_axis}  # whose callbacks may give Tensors for plain data


def adapted(thing: Any, module: str) -> Any:
    if isinstance(thing, np.ufunc):
        return _ufunc(thing)
    if thing is np.r_ or thing is np.c_:
        return _Joiner(thing)
    if inspect.isroutine(thing):
        function = _function(thing)
        function.__module__, function.__qualname__ = module, thing.__name__  # where pickle will find it
        return function
    return vectorize if thing is np.vectorize else thing


@cache
def _function(numpy_function: Callable[..., Any]) -> Callable[..., Any]:
    conversion = CONVERSIONS.get(numpy_function)

    @wraps(numpy_function)
    def call(*args: Any, **kwargs: Any) -> Any:
        given, is_followed = (*args, *kwargs.values()), transforming() or tracing()
        if numpy_function in _CALL_BACK and is_followed:
            result = dispatch(numpy_function, args, kwargs)
        elif not holds_operands(given):
            result = numpy_function(*args, **kwargs)
        elif conversion:
            result = conversion(*args, **kwargs)
        elif numpy_function.__name__ == "at":  # whose index may be a tuple
            result = dispatch(numpy_function, [*args[:2], *map(_stacked, args[2:])], kwargs)
        elif numpy_function in _JOINS or (numpy_function in _UNASKED and args and type(args[0]) is np.ndarray):
            result = dispatch(numpy_function, args, kwargs)
        else:
            result = numpy_function(
                *map(_stacked, args), **{k: x if k == "out" else _stacked(x) for k, x in kwargs.items()}
            )
        return tree_map(partial(_writable, given), result) if is_followed else result

    return call


def _stacked(x: Any) -> Any:
    return as_operand(x) if type(x) in (list, tuple) and holds_operands(x) else x


def _writable(given: Sequence[Any], result: Any) -> Any:
    """A new float array as something that takes what a program may write to it. Other constants come out plain."""
    if not (type(result) is np.ndarray or isinstance(result, Operand)) or _is_alias(result, given):
        return result
    if isinstance(result, Tensor):
        if not transforming() or node_of(result).needs_grad or _is_float_array(node_of(result).out):
            return result
        selects(result.node)  # a plain array cannot tell of its comparisons later
        return node_of(result).out.copy("K")
    if not _is_float_array(result):
        return result
    array: Any = result
    if transforming():
        return wrap(array.copy("K") if isinstance(result, Operand) else array)
    return trace.writable(array) if (trace := tracing()) else array


def _is_float_array(x: Any) -> bool:
    return isinstance(x, np.ndarray) and x.dtype.char in "dfDF"


def _is_alias(result: Any, given: Sequence[Any]) -> bool:
    """Whether a write to the result would show in something else."""
    given = [item for x in given for item in (x if type(x) is tuple else [x])]  # as `out` may be
    if isinstance(result, Operand):
        return any(isinstance(x, Operand) and base_of(x) is base_of(result) for x in given)
    owner = result if result.base is None else result.base
    if not (type(owner) is np.ndarray and owner.flags.owndata and result.flags.writeable):
        return True
    arrays = [x for x in given if hasattr(x, "__array__") and not isinstance(x, Operand | type)]
    return any(np.may_share_memory(result, x) for x in arrays)


class _Ufunc:
    def __init__(self, ufunc: np.ufunc) -> None:
        self.__wrapped__, self.__doc__ = ufunc, ufunc.__doc__

    __class__ = property(lambda self: np.ufunc)  # for isinstance

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return _function(self.__wrapped__)(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        found = getattr(self.__wrapped__, name)
        return _function(found) if name in ("reduce", "reduceat", "accumulate", "outer", "at") else found

    def __reduce__(self) -> tuple[Any, ...]:
        return adapted, (self.__wrapped__, "")

    def __repr__(self) -> str:
        return repr(self.__wrapped__)


_ufunc = cache(_Ufunc)


class _Joiner:
    def __init__(self, original: Any) -> None:
        self.__wrapped__ = original

    def __getitem__(self, key: Any) -> Any:
        items = key if isinstance(key, tuple) else (key,)
        result = joined(self.__wrapped__, items) if holds_operands(items) else self.__wrapped__[key]
        return _writable(items, result)
