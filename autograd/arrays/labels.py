"""pandas pairs elements by label, and a Tensor by position. Where the two would differ, this raises."""

import weakref
from typing import Any

import numpy as np

HELD: dict[int, list[Any]] = {}  # by a Tensor's id, the axes that it would have as a Series or a DataFrame


def carry(ufunc: np.ufunc, result: Any, *operands: Any) -> Any:
    """Check that the operands' labels agree, and give the result, which now has them."""
    labelled = [x.axes if hasattr(type(x), "iloc") else HELD.get(id(x), []) for x in operands]
    if not any(labelled):
        return result
    first, last = labelled[0], labelled[-1]
    if ufunc is np.matmul:
        pairs, axes = zip(first[-1:], last[:1], strict=False), first[:-1] + last[1:]
    else:
        pairs, axes = zip(first[::-1], last[::-1], strict=False), max(labelled, key=len)
    if not all(a.equals(b) for a, b in pairs):
        raise ValueError(
            "two pandas objects with different indexes met through a Tensor, which pairs elements by position and not "
            "by label. Put them in one order, as with b.loc[a.index]; or, to pair by position, pass .to_numpy()"
        )
    if axes and hasattr(result, "__weakref__") and tuple(map(len, axes)) == result.shape[-len(axes) :]:
        hold(result, axes)
    return result


def hold(x: object, axes: list[Any]) -> None:
    if id(x) not in HELD:
        weakref.finalize(x, HELD.pop, id(x), None)
    HELD[id(x)] = axes
