"""Functions that only ask about an array. They have no derivative, so any Tensor may be given to them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..arrays.inputs import value_of
from ..arrays.operand import Operand
from ..arrays.registry import implements
from ..arrays.views import base_of, layout_of
from ..engine.broadcasting import Value


def _asks(look: Callable[[Any], Value], *functions: Any) -> None:
    def plain(x: Any) -> Any:
        if type(x) in (list, tuple):
            return type(x)(map(plain, x))
        return look(x) if isinstance(x, Operand) else x

    def ask(function: Any) -> Any:
        return lambda *args, **kwargs: function(*plain(args), **{key: plain(x) for key, x in kwargs.items()})

    for function in functions:
        implements(function)(ask(function))


_asks(layout_of, np.shape, np.ndim, np.size, np.iscomplexobj, np.isrealobj, np.common_type, np.einsum_path)
_asks(layout_of, np.diag_indices_from, np.tril_indices_from, np.triu_indices_from)
_asks(lambda x: np.empty(0, x.dtype), np.result_type, np.can_cast)
_asks(lambda x: np.array(value_of(x))[()], np.isin, np.lexsort, np.array_equiv, np.array2string, np.array_str)


@implements(np.shares_memory, np.may_share_memory)
def shares_memory(a: Any, b: Any) -> bool:
    return base_of(a) is base_of(b) and np.shares_memory(layout_of(a), layout_of(b))
