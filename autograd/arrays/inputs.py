"""How outside data enters a graph: checked, and copied so that a later edit cannot reach it."""

from collections.abc import Sequence
from math import prod
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from numpy import ndarray
from numpy.typing import DTypeLike

from ..engine.broadcasting import Shape, Value
from ..engine.primitive import Handle, node_of
from .operand import Operand
from .refusals import USE_OUR_SPARSE

NUMBERS = frozenset({float, int, bool, complex})  # weak in NumPy's promotion, so they stay as they are
FLOATS = frozenset({np.dtype(np.float64), np.dtype(np.float32)})
_PLAIN = FLOATS | {np.dtype(bool)}  # which need no check

_SHARE_FROM_BYTES = 2**14  # a smaller array is cheaper to copy than to look up
_snapshots: WeakValueDictionary[object, Value] = WeakValueDictionary()

# glibc gives freed memory back to the system until it has seen one large block freed, such as this, which is never
# touched. A graph frees its arrays all at once, so each step would fault them in again, at up to three times the cost.
np.empty(2**25 - 2**16, np.uint8)


def as_operand(data: Any) -> Any:
    """A Tensor as it is; anything else as an array of numbers, uncopied where possible."""
    if type(data) is not ndarray:
        if isinstance(data, Operand):
            return data if data.dtype.isnative else data.astype(data.dtype.newbyteorder("="))
        if type(data) in (list, tuple) and holds_operands(data):
            return np.stack([as_operand(item) for item in data])
        if isinstance(data, np.ndarray) and hasattr(data, "mask"):
            raise TypeError("masked arrays are not supported; use np.where or array.filled(value)")
        if isinstance(data, np.matrix):
            raise TypeError("an np.matrix cannot meet a Tensor, as its * is a matrix product; pass np.asarray(matrix)")
        if hasattr(data, "tocsr"):
            raise TypeError(f"a sparse matrix cannot meet a Tensor here. {USE_OUR_SPARSE}.")
        data = np.asarray(data)
    dtype = data.dtype
    if dtype.char in "dfl?DFebhiqBHILQ":
        return data if dtype.isnative else data.astype(dtype.newbyteorder("="))
    if dtype.kind == "O":  # what a DataFrame with columns of several types gives
        inferred = np.array(data.tolist())
        if inferred.dtype.kind in "fciub":
            return inferred
    raise TypeError(f"dtype {dtype} is not supported; convert the data to float64 or integers first")


def value_of(data: Any) -> Value:
    """The values of a Tensor or of any array-like, uncopied and with no graph."""
    data = as_operand(data.A if isinstance(data, np.matrix) else data)
    return node_of(data).out if isinstance(data, Handle) else data


def plain(data: Any) -> Any:
    """`data` for a solver, with copies of the values in place of any Tensors in it."""
    if isinstance(data, Operand):
        if isinstance(value := value_of(data), Operand):
            value = value._leave("a solver needs a value that varies", "Call it outside jit, vmap and scan")
        return value.copy() if type(value) is np.ndarray else value
    return type(data)(map(plain, data)) if type(data) in (list, tuple) and holds_operands(data) else data


def as_written(data: Any, dtype: np.dtype[Any]) -> Any:
    """`as_operand`, for a write into this dtype. NumPy refuses numbers that do not fit, unless they are in an array."""
    if type(data) in NUMBERS:
        return np.array(data, dtype)[()]
    operand = as_operand(data)
    if dtype.kind in "iu" and not isinstance(operand, Operand) and isinstance(data, list | tuple | np.generic):
        np.empty(operand.shape, dtype)[...] = data
    return operand


def holds_operands(items: Sequence[Any]) -> bool:
    kinds = set(map(type, items))
    if any(issubclass(kind, Operand) for kind in kinds):
        return True
    return bool(kinds & {list, tuple}) and any(holds_operands(x) for x in items if type(x) in (list, tuple))


def check_dtype(dtype: np.dtype[Any]) -> None:
    """Refuse a dtype that a Tensor cannot have."""
    if dtype.char not in "dfDF" and dtype.kind not in "iub":
        raise TypeError(f"dtype {dtype} is not supported; use float32 or 64, complex64 or 128, integers or bool")


def snapshot(data: Any) -> Any:
    """A private copy of `data`. An array met again unchanged shares its earlier copy."""
    array = data if type(data) is ndarray and data.dtype in _PLAIN else as_operand(data)
    if type(array) is not ndarray:
        return array.copy("K")
    if array.base is not None and (once := unrepeated(array)) is not array:
        # A broadcast stays one. A full copy would have an order of axes, and would pass that on to results.
        return np.broadcast_to(once.copy("K"), array.shape)
    if array.nbytes < _SHARE_FROM_BYTES:
        return array.copy("K") if array.ndim else array[()]
    owner = array if array.base is None else array.base
    sample = array.flat[:: array.size // 7].tobytes()  # tells apart the slices of one owner
    key = (id(owner), array.shape, array.strides, sample)
    copy = _snapshots.get(key)
    if copy is None or not same_bits(copy, array):
        copy = _snapshots[key] = array.copy("K")
    return copy


def unrepeated(array: Value) -> Value:
    """What a broadcast array repeats, or any other array itself."""
    if 0 not in array.strides or array.flags.forc:
        return array
    return array[tuple([slice(None if n else 1) for n in array.strides])]


def hollow(shape: Shape, dtype: DTypeLike = bool, element: Any = bytes(16)) -> Value:
    """An array of this shape that takes no memory, for asking NumPy what a function would do."""
    return np.ndarray(shape, dtype, element, 0, (0,) * len(shape))


def positions(shape: Shape) -> Value:
    """Each element's own number. A function that only moves elements shows on these where each one comes from."""
    return np.arange(prod(shape)).reshape(shape)


def unshared(value: Value) -> Value:
    """A copy that shares memory with nothing, not even an earlier snapshot. A 0-d array becomes a scalar."""
    return value.copy() if isinstance(value, Operand) or value.ndim else value[()]


def same_bits(a: Value, b: Value) -> bool:
    """Equality of arrays under which NaN equals itself and -0.0 differs from 0.0."""
    if a.shape != b.shape or a.dtype != b.dtype:
        return False
    if a.nbytes < 4 * _SHARE_FROM_BYTES or a.itemsize not in (1, 2, 4, 8):
        return bool(a.tobytes() == b.tobytes())
    bits = f"u{a.itemsize}"
    return bool((a.view(bits) == b.view(bits)).all())
