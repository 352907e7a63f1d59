"""Rewrites the tables at the end of operations.md from the registry. A test fails while they are out of date."""

import inspect
from pathlib import Path

import numpy as np

from autograd import Tensor
from autograd.core.dispatch import FUNCTIONS

PAGE = Path(__file__).with_name("operations.md")
MARK = "<!-- Below this line the page is written by make_operations.py. -->\n"
FAMILIES = {
    "elementwise": "Elementwise",
    "reduce": "Reductions, scans and sorting",
    "shape": "Shapes",
    "index": "Indexing",
    "products": "Products",
    "linalg": "Linear algebra",
}


def entry(function, ours):
    """The family, and the call with the arguments that are supported."""
    if isinstance(function, np.ufunc):
        return "products" if function is np.matmul else "elementwise", function.__name__
    owner = getattr(function, "__self__", None)
    prefix = f"{owner.__name__}." if owner else "linalg." * function.__module__.endswith("linalg")
    home = getattr(ours, "forward", ours).__module__.rpartition(".")[2]
    parameters = [p.replace(annotation=p.empty) for p in inspect.signature(ours).parameters.values()]
    plain = len(parameters) == 1 or any(p.kind is p.VAR_KEYWORD for p in parameters)
    call = f"{prefix}{function.__name__}{'' if plain else inspect.Signature(parameters)}"
    home = "linalg" if prefix == "linalg." else home
    return home if home in FAMILIES else "elementwise", call


def page():
    entries = sorted({entry(f, ours) for f, ours in FUNCTIONS.items() if callable(f) and f.__name__ != "getitem"})
    text = PAGE.read_text("utf-8").partition(MARK)[0] + MARK
    for family, title in FAMILIES.items():
        calls = [f"`{call}`" for home, call in entries if home == family]
        text += f"\n## {title}\n\n" + "".join(f"{', '.join(x for x in calls if '(' not in x)}\n\n".lstrip())
        text += "".join(f"- {call}\n" for call in calls if "(" in call)
    methods = [f"`{name}`" for name in dir(Tensor) if name[0] != "_" and name in dir(np.ndarray) and name != "data"]
    return f"{text}\n## Array methods and attributes\n\n{', '.join(methods)}\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
