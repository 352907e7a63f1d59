"""animate, and its page in headless Chromium."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pytest

import nn
from autograd import Tensor, TraceError, animate, jit, no_grad, primitive

FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
FLAGS += ["--disable-component-update", "--disable-sync"]
MARKUP = ["<img src=x onerror=document.body.remove()>", "</script><i>&amp;", "<!--picture--><!--data-->", '"\\n$&']


def shared():
    x = Tensor(2.0, True)
    u = -3 * x
    y = u * u + u
    return animate(y)


def network():
    model = nn.MLP([3, 2, 2], rng=0)
    loss = nn.cross_entropy(model([1.0, -2.0, 0.5]), 1)
    page = animate(loss)
    loss.backward()
    return page, model


def markup():
    op = primitive(np.sin, lambda g, out, x: g * np.cos(x), name=MARKUP[0])
    return animate(op(sum(Tensor(0.0, True, name=name) for name in [*MARKUP, "x" * 20_000])))


def rules():
    x, w = Tensor([0.0, 4.0], True), Tensor(3.0, True)
    root = np.sqrt(x)
    kept = np.where(x > 0, root, 0)
    scaled = kept / w
    active = nn.relu(scaled)
    last = active[1]
    y = np.tanh(last)
    return animate(y)


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    """What drive.js saw of each animation. They share one page, as in a notebook."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    folder = tmp_path_factory.mktemp("browser")
    pages = {"shared": shared(), "network": network()[0], "markup": markup(), "rules": rules()}
    frames = "".join(page._repr_html_() for page in pages.values())
    script = Path(__file__).with_name("drive.js").read_text("utf-8")
    (path := folder / "notebook.html").write_text(f'<meta charset="utf-8"><script>{script}</script>{frames}', "utf-8")
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    command = [chromium, *FLAGS, *as_root, f"--user-data-dir={folder / 'profile'}", "--dump-dom", path.as_uri()]
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True).stdout
    return dict(zip(pages, json.loads(unquote(re.search(r"<body>seen (\S+) done", dom)[1])), strict=True))


def lines(state):
    return [" ".join(line.split()) for line in state["shares"]]


def grads(state):
    """The numbers after the word "grad" on each card, by the card's name."""
    return {words[0]: words[words.index("grad") + 1 :] for words in state["cards"] if "grad" in words}


def test_buttons_keys_and_slider_agree_both_ways_and_the_layout_is_still(seen):
    for page in seen.values():
        states = page["next"]
        assert [state["count"] for state in states] == [f"step {k} of {len(states) - 1}" for k in range(len(states))]
        assert page["right"] == states and page["left"] == page["back"] == states[::-1]
        assert page["before"] == states[0] and page["slid"] == states[-1]
        assert all(state["places"] == states[0]["places"] for state in states)


def test_each_step_shows_its_rule_its_shares_and_the_gradients_so_far(seen):
    states = seen["shared"]["next"]
    lit = [{words[0] for words in state["lit"]} for state in states]
    assert lit == [{"y"}, {"y", "+"}, {"v3", "×"}, {"u", "×"}, {"x"}]
    assert [grads(state).get("u") for state in states] == [None, ["1"], ["−11"], ["−11"], ["−11"]]
    assert states[2]["heading"].startswith("v3 = u × u")
    assert lines(states[2]) == [
        "u.grad += v3.grad × u = 1 × (−6) = −6 which makes −5 so far",
        "u.grad += v3.grad × u = 1 × (−6) = −6 which makes −11 so far",
    ]
    assert lines(states[3]) == ["x.grad += u.grad × (−3) = (−11) × (−3) = 33"]
    assert grads(states[-1]) == {"y": ["1"], "v3": ["1"], "u": ["−11"], "x": ["33"]}  # y = 9x² - 3x


def test_the_last_step_shows_what_backward_gives(seen):
    shown, (_, model) = grads(seen["network"]["next"][-1]), network()
    for name, p in zip(["W1", "b1", "W2", "b2"], model.parameters(), strict=True):
        assert [float(text.replace("−", "-")) for text in shown[name]] == pytest.approx(p.grad.ravel(), rel=1e-3)
    assert lines(seen["network"]["next"][2])[0].startswith("h1.grad += W2ᵀ @ u2.grad = [[")


def test_formulas_come_from_the_rules_and_others_are_said_plainly(seen):
    states = seen["rules"]["next"]
    assert [line.split(" = ")[0] for state in states for line in lines(state)] == [
        "last.grad += y.grad × (1 − y × y)",
        "active.grad += the rule of [1], on last.grad",
        "scaled.grad += where(scaled ≤ 0, 0, active.grad)",
        "kept.grad += scaled.grad ÷ w",
        "w.grad += unbroadcast(−(scaled.grad × scaled ÷ w))",
        "root.grad += where(condition, kept.grad, 0)",
        "x.grad += root.grad × 0.5 ÷ root",
    ]
    assert grads(states[-1])["x"] == ["0", f"{1 / np.cosh(2 / 3) ** 2 / 12:.4g}"]  # and no NaN from the root of 0


def test_names_with_markup_stay_text(seen):
    states = seen["markup"]["next"]
    assert len({state["elements"] for state in states}) == 1
    for name in MARKUP:
        assert grads(states[-1])[name] == ["1"] and any(f"{name}.grad = 1 is" in state["heading"] for state in states)
    assert f"the rule of {MARKUP[0]}," in lines(states[1])[0] and max(len(state["heading"]) for state in states) < 300


def test_it_sets_no_grad_and_writes_one_page_that_loads_nothing(tmp_path):
    x, w = Tensor(2.0, True), Tensor(1.0, True)
    w.grad = 5.0
    y = x * w
    page = animate(y, tmp_path / "a.html")
    assert (x.grad, y.grad, w.grad) == (None, None, 5.0) and (tmp_path / "a.html").read_text("utf-8") == page.html
    assert "default-src 'none'" in page.html and not re.search(r"\b(src|href)=|url\(|@import", page.html)
    y.backward()
    assert animate(y).html == page.html


def test_gradients_through_writes_in_place_are_those_of_their_step():
    x, buffer = Tensor(2.0, True), Tensor(np.zeros(400))
    for k in range(3):
        buffer[k] = x
    data = json.loads(re.search(r'application/json">(.*?)</script>', animate(buffer[:3].sum() * 20).html)[1])
    writes = [step["numbers"][0] for step in data["steps"] if step["title"] == "write"]
    assert writes == [f"[400 array, rms {np.sqrt(n):.2g}]" for n in (3, 2, 1)]  # n elements of 20, in 400
    assert data["steps"][-1]["numbers"][0] == "60"


def test_what_is_refused(tmp_path):
    h = x = Tensor(1.0, True)
    for _ in range(20_000):
        h = h + x
    with pytest.raises(ValueError, match="20,001 Tensors"):
        animate(h)
    with no_grad():
        constant = x * 2
    for result in (constant, x * np.ones(2), x * 1j):
        with pytest.raises(ValueError, match="real scalar that has a graph"):
            animate(result)
    with pytest.raises(ValueError, match=r"\.html"):
        animate(x, tmp_path / "a.svg")
    with pytest.raises(TypeError, match="takes a Tensor"):
        animate(nn.Linear(1, 1))
    with pytest.raises(TraceError, match="animate needs real values"):
        jit(lambda t: animate(t * 2))(x)
