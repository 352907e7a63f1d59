"""Every Python snippet in the docs runs and prints what the page says, and the pages stay in step with the code."""

import inspect
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import autograd
import nn
from autograd import extend
from autograd.engine import graph

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SNIPPET = re.compile(r"```python\n(.*?)```\n(?:\n```text\n(.*?)```)?", re.DOTALL)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```python" in page.read_text("utf-8")], ids=lambda p: p.name
)
def test_snippets(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "snippet"}
    for code, printed in SNIPPET.findall(page.read_text("utf-8")):
        exec(code, namespace)
        assert capsys.readouterr().out.strip() == printed.strip()


def test_the_sweep_on_the_page_is_the_engines():
    shown = re.search(r"```py\n(.*?)```", (ROOT / "docs/backprop.md").read_text("utf-8"), re.DOTALL)[1]
    assert shown == f"{inspect.getsource(graph.chain_rule)}\n\n{inspect.getsource(graph.sweep)}"


def test_links_lead_somewhere():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\(([\w./]+)[#)]", page.read_text("utf-8"))]
    assert links and [link for page, link in links if not (page.parent / link).exists()] == []


@pytest.mark.skipif(not hasattr(np, "unstack"), reason="the list has functions that came with NumPy 2.1")
def test_the_list_of_operations_is_current():
    script = runpy.run_path(str(ROOT / "docs/make_operations.py"))
    assert script["PAGE"].read_text("utf-8") == script["page"](), "run: python docs/make_operations.py"


def test_every_public_name_is_documented():
    words = set(re.findall(r"\w+", "".join(page.read_text("utf-8") for page in PAGES)))
    for module in (autograd, nn, extend):
        assert [name for name in module.__all__ if name not in words or not getattr(module, name).__doc__] == []


def test_importing_loads_nothing_heavy():
    code = "import sys, autograd; assert 'nn' not in sys.modules; import nn; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not loaded & {"autograd.compiler.tracing", "llvmlite", "graphviz", "safetensors", "tqdm", "numpy.random"}
