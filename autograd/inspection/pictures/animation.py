"""The steps of a real backward pass and their formulas, as data that page.html plays over a drawing."""

import json
from contextlib import suppress
from functools import partial
from html import escape
from importlib.resources import files
from typing import Any

import numpy as np

from ...arrays.caller import argument_names
from ...arrays.history import operands_of
from ...arrays.indexing import index_source
from ...engine.broadcasting import Value
from ...engine.graph import Node
from .cards import GRADIENT_INK, written
from .drawing import Drawing
from .operations import SIGNS, backward_pass
from .outline import Outline


class Term(np.lib.mixins.NDArrayOperatorsMixin):
    """Writes down what a rule does to it. A `tree` is an argument's position, a text, or a function and more trees."""

    __bool__ = None  # a branch on values is no part of a formula

    def __init__(self, tree: object, value: Any) -> None:
        self.tree, self.value = tree, value

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **options: Any) -> Any:
        name = SIGNS.get(ufunc.__name__, ufunc.__name__) if method == "__call__" else f"{ufunc.__name__}.{method}"
        return _call(name, getattr(ufunc, method), *args, **options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: dict[str, Any]) -> Any:
        return _call(function.__name__, function, *args, **options)

    def __getitem__(self, index: Any) -> "Term":
        return Term([f"[{index_source(np.index_exp[index], [])}]", self.tree], self.value[index])

    def __getattr__(self, name: str) -> Any:
        if callable(found := getattr(self.value, name)):
            return partial(_call, f".{name}", getattr(type(self.value), name), self)
        return Term([f".{name}", self.tree], found) if isinstance(found, np.ndarray | np.generic) else found


def _call(name: str, function: Any, *args: Any, **options: Any) -> Term:
    terms = [x if isinstance(x, Term) else Term(getattr(x, "__name__", None) or written(x), x) for x in args]
    tree = [name, *(x.tree for x in terms), *(f"{key}={x}" for key, x in options.items() if x is not False)]
    return Term(tree, function(*(x.value for x in terms), **options))


def _formula(node: Node, k: int, g: Value) -> object:
    """The tree of operand k's share, or None: a user's rule takes only arrays, and a complex one takes conjugates."""
    op, arguments = node.op, (g, node.out, *node.values)
    if op is None or op.facts.custom or any(map(np.iscomplexobj, arguments)):
        return None
    terms = [Term(position, x) if hasattr(x, "shape") else x for position, x in enumerate(arguments)]
    with suppress(Exception):  # a rule may do what a Term cannot
        share = op.rules[0](*terms, **node.static)[k] if op.variadic else op.rules[k](*terms, **node.static)
        share = share.pieces[0].gradient if op.facts.kind == "elementwise" and hasattr(share, "pieces") else share
        return share.tree if share.shape == node.values[k].shape else ["unbroadcast", share.tree]
    return None


class Animation:
    """A web page, whose text is `html`. It shows inline in a notebook."""

    @np.errstate(all="ignore")
    def __init__(self, outline: Outline) -> None:
        self.outline, self.cards, seed = outline, outline.cards, np.ones_like(outline.root.out)
        grads, self.shares = backward_pass(outline.root, seed)
        for number, (node, g) in enumerate(reversed(grads.items()), 1):
            self.cards[node] = self.cards[node]._replace(name=self.cards[node].name or f"v{number}", grad=g)
        self.drawing, self.so_far = Drawing(outline), dict[Node, Value]()
        data = {"seed": self._arrival(outline.root, seed), "steps": [self._step(*item) for item in grads.items()]}
        svg = self.drawing.picture.pipe("svg", encoding="utf-8")
        page = files(__package__).joinpath("page.html").read_text("utf-8")
        page = page.replace("<!--data-->", json.dumps(data).replace("<", "\\u003c"))
        self.html = page.replace("<!--picture-->", svg[svg.index("<svg") :])

    def _repr_html_(self) -> str:  # a frame keeps its names, styles and keys apart from those of others
        return f'<iframe style="width: 100%; height: 600px; border: 0" srcdoc="{escape(self.html)}"></iframe>'

    def _arrival(self, node: Node, share: Value) -> dict[str, Any]:
        g = self.so_far[node] = self.so_far[node] + share if node in self.so_far else share
        rows = self.drawing.rows(self.cards[node]._replace(grad=g))
        cells = [(text, fill) for row in rows for text, fill, ink in row if ink == GRADIENT_INK]
        return {"card": self.drawing.ids[node], "share": written(share), "total": written(g), "cells": cells}

    def _step(self, node: Node, g: Value) -> dict[str, Any]:
        ids, card, edges = self.drawing.ids, self.cards[node], self.outline.edges
        names = [card.name, *argument_names(node.op.forward, len(node.values))] if node.op else [card.name]
        for k, value in enumerate(operands_of(node)):
            name = self.cards[edges[node, k][0]].name if (node, k) in edges else None
            names[k + 1] = name or (names[k + 1] if np.ndim(value) else written(value))
        numbers = [None if self.outline.is_overwritten(x) else written(x) for x in (g, node.out, *node.values)]
        shares = [
            {"operand": k, "edge": ids[node, k], "rule": _formula(node, k, g), **self._arrival(x, self.shares[node, k])}
            for k, x in node.parents.items()
        ]
        step = {"card": ids[node], "op": ids.get((node, "op")), "title": card.op, "count": len(operands_of(node))}
        return step | {"names": [getattr(x, "symbol", None) or x for x in names], "numbers": numbers, "shares": shares}
