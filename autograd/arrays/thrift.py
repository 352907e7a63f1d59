"""Inside `grad` nobody can ask for an intermediate, so a graph lets go of the large arrays that no rule will read.

Every few megabytes the latest Nodes are gone through. What they drop is replaced by NaNs that take no memory.
"""

import threading
from collections import Counter
from sys import getrefcount
from weakref import ref

import numpy as np
from numpy import ndarray

from ..engine.broadcasting import Value
from ..engine.graph import Node
from ..engine.modes import MODE
from .history import VARIABLES
from .hooks import transforming
from .inputs import hollow

LARGE, _BETWEEN_TIDIES = 2**14, 2**22  # bytes
_REVISITED = 48  # Nodes, which a Tensor may have held at the last look

_READS_NOTHING = {"add", "subtract", "negative", "sum", "where"}
_READS_RESULT = {"exp", "sqrt", "tanh"}
_READS_OPERANDS = {"square", "log", "sin", "cos"}


class _Latest(threading.local):
    def __init__(self) -> None:
        self.nodes: list[ref[Node]] = []
        self.bytes = 0


_latest = _Latest()
_NAN = np.full(16, 255, np.uint8)  # in every float dtype
_NAN.flags.writeable = False


def is_dropped(x: Value) -> bool:
    return getattr(x, "base", None) is _NAN


def note(node: Node) -> None:
    """Remember a new Node that is `LARGE`, or that moves or sums the elements of one."""
    if VARIABLES and MODE.get().hook is None:  # a hook may look at any value
        _latest.nodes.append(ref(node))
        _latest.bytes += LARGE + (node.out.nbytes if node.out.base is None else 0)
        if _latest.bytes > _BETWEEN_TIDIES:
            _tidy({*filter(None, [held() for held in _latest.nodes])} if transforming() else set())
            _latest.nodes, _latest.bytes = _latest.nodes[-_REVISITED:], 0


def _tidy(nodes: set[Node]) -> None:
    uses = Counter([id(parent) for node in nodes for parent in node.parents.values()])
    nodes.add(unused := Node(_NAN))
    node = unused
    only_here = getrefcount(node) - 1  # which varies with Python's version
    for node in nodes:
        reads_result, reads_parents = _reads(node)
        if not reads_parents:
            node.values = [_dropped(x) if k in node.parents else x for k, x in enumerate(node.values)]
        if not reads_result and getrefcount(node) == only_here + uses[id(node)]:  # so no Tensor points at it
            node.out = _dropped(node.out)


def _reads(node: Node) -> tuple[bool, bool]:
    """Whether its rules may read the result, and the operands that need a gradient."""
    # Any other op may be a user's, whose name says nothing.
    if node.op is None or not (node.op.facts.source or node.op.facts.kind in ("product", "moves")):
        return True, True
    name, kind, is_by_first = node.op.name, node.op.facts.kind, [*node.parents] == [0]
    if name in _READS_NOTHING or kind == "moves" or (name == "divide" and is_by_first):
        return False, False
    if kind == "product" or name == "multiply":
        return False, len(node.parents) > 1
    return not (name in _READS_OPERANDS or (name == "power" and is_by_first)), name not in _READS_RESULT


def _dropped(x: Value) -> Value:
    return hollow(x.shape, x.dtype, _NAN) if type(x) is ndarray and x.nbytes >= LARGE else x
