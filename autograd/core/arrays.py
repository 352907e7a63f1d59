"""How outside data enters a graph: checked, and copied so that a later edit cannot reach it."""

from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from .dispatch import Operand, Value

NUMBERS = frozenset({float, int, bool})  # weak in NumPy's promotion, so they stay as they are
FLOATS = frozenset({np.dtype(np.float64), np.dtype(np.float32)})

_SHARE_FROM_BYTES = 2**14  # a smaller array is cheaper to copy than to look up
_snapshots: WeakValueDictionary[Any, Any] = WeakValueDictionary()

# glibc gives freed memory back to the system until it has seen one large block freed. A graph frees its arrays
# all at once, so each step would fault them in again, at up to three times the cost. This block is never touched.
np.empty(2**25 - 2**16, np.uint8)


def as_operand(data: Any) -> Value:
    """A Tensor as it is; anything else as an array of real numbers, uncopied where possible."""
    if type(data) is not np.ndarray:
        if isinstance(data, Operand):
            return data
        if isinstance(data, np.ndarray) and hasattr(data, "mask"):
            raise TypeError("masked arrays are not supported; use np.where or array.filled(value)")
        data = np.asarray(data)
    dtype = data.dtype
    if dtype.char in "dfl?ebhiqBHILQ":
        return data if dtype.isnative else data.astype(dtype.newbyteorder("="))
    if dtype.kind == "O":  # what a DataFrame with columns of several types gives
        inferred = np.array(data.tolist())
        if inferred.dtype.kind in "fiub":
            return inferred
    raise TypeError(f"dtype {dtype} is not supported; convert the data to float64 or integers first")


def check_dtype(dtype: Any) -> None:
    """Refuse a dtype that a Tensor cannot have."""
    if dtype not in FLOATS and dtype.kind not in "iub":
        raise TypeError(f"dtype {dtype} is not supported; use float32, float64, an integer type or bool")


def snapshot(data: Any) -> Value:
    """A private copy of `data`. An array met again unchanged shares its earlier copy."""
    array = data if type(data) is np.ndarray and data.dtype in FLOATS else as_operand(data)
    if type(array) is not np.ndarray:
        return array.copy()
    if array.nbytes < _SHARE_FROM_BYTES:
        return array.copy() if array.ndim else array[()]
    owner = array if array.base is None else array.base
    sample = array.flat[:: array.size // 7].tobytes()  # tells apart the slices of one owner
    key = (id(owner), array.shape, array.strides, sample)
    copy = _snapshots.get(key)
    if copy is None or not same_bits(copy, array):
        copy = _snapshots[key] = array.copy("K")
    return copy


def unshared(value: Value) -> Value:
    """A copy that shares memory with nothing, not even an earlier snapshot. A 0-d array becomes a scalar."""
    return value.copy() if isinstance(value, Operand) or value.ndim else value[()]


def same_bits(a: Any, b: Any) -> bool:
    """Equality of arrays under which NaN equals itself and -0.0 differs from 0.0."""
    if a.shape != b.shape or a.dtype != b.dtype:
        return False
    if a.nbytes < 4 * _SHARE_FROM_BYTES or a.itemsize not in (1, 2, 4, 8):
        return bool(a.tobytes() == b.tobytes())
    bits = f"u{a.itemsize}"
    return bool((a.view(bits) == b.view(bits)).all())
