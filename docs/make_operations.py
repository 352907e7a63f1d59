"""Rewrites the tables at the end of operations.md from the registry. A test fails while they are out of date."""

import inspect
import operator
from pathlib import Path

import numpy as np

from autograd import Tensor
from autograd.arrays.dispatch import FUNCTIONS

PAGE = Path(__file__).with_name("operations.md")
MARK = "<!-- Below this line the page is written by make_operations.py. -->\n"
SYNTAX = (operator.getitem, operator.setitem, np.flatiter)
PRESENT = {name for name in dir(np.ndarray) if hasattr(Tensor([[0]]), name)} - {"data"}
FAMILIES = {  # by the file in autograd/ops
    "elementwise": "Elementwise",
    "complex": "Complex numbers",
    "reduce": "Reductions",
    "cumulative": "Running sums and products, and differences",
    "sorting": "Sorting and searching",
    "statistics": "Statistics",
    "calculus": "Grids, calculus, convolution and polynomials",
    "fft": "Fourier transforms",
    "shape": "Shapes",
    "joining": "Joining and splitting",
    "moving": "Copying and choosing elements",
    "index": "Indexing",
    "creation": "New arrays, with `like=t` where the function takes no array",
    "in_place": "Writing in place",
    "products": "Products",
    "linalg": "Linear algebra",
    "questions": "Questions about an array",
}


def entry(function, ours):
    """The family, and the call with the arguments that are supported."""
    name, module = function.__name__, getattr(function, "__module__", None) or ""
    if isinstance(function, np.ufunc):
        return "products" if function.signature else "elementwise", name
    if isinstance(owner := getattr(function, "__self__", None), np.ufunc):
        name = f"{owner.__name__}.{name}"
    home = getattr(ours, "forward", getattr(ours, "func", ours)).__module__.rpartition(".")[2]
    home = "linalg" if home.startswith("linalg") else home.replace("logsumexp", "reduce")
    if module in ("numpy.linalg", "numpy.fft"):
        home = module.removeprefix("numpy.")
        name = f"{home}.{name}"
    parameters = [p.replace(annotation=p.empty) for p in inspect.signature(ours).parameters.values()]
    plain = len(parameters) == 1 or any(p.kind is p.VAR_KEYWORD for p in parameters)
    return home if home in FAMILIES else "elementwise", f"{name}{'' if plain else inspect.Signature(parameters)}"


def is_scipys(f):
    """Those are loaded on use, and scipy.md lists them."""
    if isinstance(f, np.ufunc):
        return getattr(np, f.__name__, None) is not f
    return "scipy" in str(getattr(f, "__module__", ""))


def page():
    entries = sorted(
        {entry(f, x) for f, x in FUNCTIONS.items() if callable(f) and f not in SYNTAX and not is_scipys(f)}
    )
    text = PAGE.read_text("utf-8").partition(MARK)[0] + MARK
    for family, title in FAMILIES.items():
        calls = [f"`{call}`" for home, call in entries if home == family]
        if not calls:
            continue
        text += f"\n## {title}\n\n" + "".join(f"{', '.join(x for x in calls if '(' not in x)}\n\n".lstrip())
        text += "".join(f"- {call}\n" for call in calls if "(" in call)
    methods = [f"`{name}`" for name in dir(Tensor) if name[0] != "_" and name in dir(np.ndarray) and name in PRESENT]
    return f"{text}\n## Array methods and attributes\n\n{', '.join(methods)}\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
