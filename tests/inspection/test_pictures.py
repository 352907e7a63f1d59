"""draw and explain, as a reader sees them."""

import pickle
import re
import struct
import subprocess
import sys
import weakref
from xml.etree import ElementTree

import numpy as np
import pytest

import nn
from autograd import Tensor, animate, draw, primitive

NAMES = ["{a|b}", 'say "hi"', "<b>x</b>", r"a\n\N\G\\b\l", "重み", "a & b &amp;", "]]>", "it's", "x:y", "\\"]
RED = "#ffb3b3"


def texts(picture):
    svg = ElementTree.fromstring(picture.pipe("svg"))
    return [node.text.replace("\xa0", " ").strip() for node in svg.iter("{http://www.w3.org/2000/svg}text")]


def test_values_gradients_and_operand_order():
    a, b = Tensor([7.0, 9.0], True, name="a"), Tensor(2.0, True, name="b")
    y = (a / b).sum()
    y.backward()
    picture = draw(y)
    assert {"a", "b", "(2,)", "÷", "sum", "3.5", "4.5", "0.5", "−4", "8"} <= set(texts(picture))
    node_of = {name: line.split()[0] for line in picture.body for name in "ab" if f"<b>{name}</b>" in line}
    for name, order in (("a", "1st"), ("b", "2nd")):
        assert any(line.split()[:2] == [node_of[name], "->"] and order in line for line in picture.body)


def test_edges_show_their_shares_and_commuting_operands_have_no_order():
    x = Tensor(2.0, True)
    u = 3 * x
    y = u * u + u
    assert not any("grad" in text for text in texts(draw(y)))
    y.backward()
    shown = texts(draw(y))
    assert sorted(text for text in shown if text.startswith("grad ")) == ["grad 1", "grad 6", "grad 6"]
    assert "13" in shown and not {"1st", "2nd"} & set(shown) and x.grad == 39


def test_shares_of_complex_values_and_of_branches_not_taken():
    z = Tensor(1 + 2j, True)
    (y := (z * z).real).backward()  # x² - y², whose gradient is 2x - 2iy
    assert texts(draw(y)).count("grad 1−2j") == 2
    x = Tensor([0.0, 4.0], True)
    (y := np.where(x > 0, np.sqrt(x), 2 * x).sum()).backward()
    assert {"grad 0, 0.25", "grad 2, 0", "if", "then", "else"} <= set(texts(draw(y)))


def test_a_ten_layer_mlp_fits_a_screen_and_its_shades_fade():
    loss = nn.cross_entropy(nn.MLP([16] * 10 + [4], rng=0)(np.ones((8, 16))), np.arange(8) % 4)
    loss.backward()
    picture = draw(loss)
    width, height = struct.unpack(">II", picture.pipe("png")[16:24])
    assert width <= 1440 and height <= 900
    cards = [next(line for line in picture.body if f"<b>W{k}</b>" in line) for k in range(1, 11)]
    blues = [int(re.findall(r'bgcolor="#ff..(..)"', card)[-1], 16) for card in cards]
    assert blues == sorted(blues, reverse=True) and blues[0] == 255 and blues[-1] < 160


def test_writes_views_and_lost_graphs():
    u = Tensor([1.0, 2.0, 3.0], True) * 2
    head = u[:1]
    head *= 3
    lost = pickle.loads(pickle.dumps(u))
    assert {"[:1]", "write", "before", "to [:1]"} <= set(shown := texts(draw(u + lost)))
    assert "graph left behind" in shown and "graph left behind" in texts(draw(lost))


def test_it_shows_the_values_of_the_forward_pass():
    w = Tensor(3.0, True)
    y = w * 2
    w.data = 77
    assert "3" in texts(draw(y)) and "77" not in texts(draw(y))


@pytest.mark.parametrize("name", NAMES)
def test_names_are_shown_as_typed(name):
    op = primitive(np.sin, lambda g, out, x: g, name=name)
    assert texts(draw(op(Tensor(1.0, True, name=name)))).count(name) == 2


def test_large_empty_and_non_finite_arrays():
    shown = texts(draw(Tensor(np.r_[np.arange(101.0), np.nan, np.inf, -np.inf], name="\0")))
    assert {"not finite", "1 nan", "2 inf", "0 to 100, mean 50", r"\x00"} <= set(shown)
    assert "empty" in texts(draw(Tensor([])))


def test_an_mlp_is_labelled_and_grouped_the_same_in_every_process():
    code = "import nn, autograd; print(autograd.draw(nn.MLP([6, 4, 2, 2], rng=0)([1] * 6)).source, end='')"
    picture = draw(nn.MLP([6, 4, 2, 2], rng=0)([1] * 6))
    assert {"u1", "h1", "h2", "u3", "W2", "layers.1.weight", "layer 1", "layer 3"} <= {
        word for text in texts(picture) for word in (text, *text.split())
    }
    assert subprocess.check_output([sys.executable, "-X", "utf8", "-c", code]).decode() == picture.source


def test_huge_graphs_say_what_they_leave_out():
    w = h = Tensor(0.5, True)
    for _ in range(500):
        h = np.tanh(w * h)
    shown = texts(draw(h))
    assert {"990 operations left out", "495 × tanh"} <= set(shown) and len(shown) < 100
    assert "992 more operands left out" in texts(draw(np.concatenate([Tensor([1.0], True) for _ in range(1000)])))


@pytest.mark.parametrize(
    ("suffix", "start"), [("svg", b"<?xml"), ("PNG", b"\x89PNG"), ("pdf", b"%PDF"), ("dot", b"digraph")]
)
def test_files_need_no_system_graphviz(tmp_path, monkeypatch, suffix, start):
    monkeypatch.setenv("PATH", "")
    for picture, subject in ((draw, Tensor(1.0, True) * 2), (nn.draw_network, nn.Linear(2, 1))):
        assert "<svg" in picture(subject, tmp_path / f"a.{suffix}")._repr_mimebundle_()["image/svg+xml"]
        assert (tmp_path / f"a.{suffix}").read_bytes().startswith(start)


def test_with_no_renderer_the_error_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    with pytest.raises(ImportError, match="`draw` extra"):
        draw(Tensor(1.0), tmp_path / "a.svg")
    with pytest.raises(ValueError, match=r"\.svg"):
        draw(Tensor(1.0), tmp_path / "a.gif")
    draw(Tensor(1.0), tmp_path / "a.dot")
    assert [path.name for path in tmp_path.iterdir()] == ["a.dot"]


def test_a_convolutional_network_shows_its_layers_and_not_its_reshapes():
    blocks = [f for _ in range(3) for f in (nn.Conv2d(2, 2, 3, padding=1), nn.BatchNorm(2), nn.relu)]
    total = nn.Sequential(*blocks)(np.ones((2, 2, 4, 4))).sum()
    source = draw(total).source
    assert source.count("relu") == source.count("Conv2d") == 3 and "sliding_window_view" not in source
    assert "<b>6</b>" in source and "6.weight" in draw(total, detail="all").source


def test_where_no_process_can_start_the_error_is_the_same(monkeypatch):
    def refuse(*args, **kwargs):
        raise OSError(138, "this platform has no processes")

    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    monkeypatch.setattr(subprocess, "Popen", refuse)
    for show in (lambda t: draw(t).pipe("svg"), animate):
        with pytest.raises(ImportError, match="`draw` extra"):
            show(Tensor(1.0, True))


def test_a_huge_name_is_shortened():
    name = "start" + "x" * 20_000 + "end"
    op = primitive(np.sin, lambda g, out, x: g, name=name)
    shown = [text for text in texts(draw(op(Tensor(1.0, True, name=name)))) if "…" in text]
    assert len(shown) == 2 and all(re.fullmatch("startx+…x+end", text) and len(text) == 80 for text in shown)
    model = type(name, (nn.Linear,), {})(2, 1)
    model.weight.name = name
    assert "input" in texts(nn.draw_network(model)) and any(
        "…" in x for x in texts(draw(model([1, 2]), detail="layers"))
    )


def test_unnamed_tensors_take_the_callers_names():
    a, b, scale, _hidden = Tensor(2.0, True), Tensor(3.0, True, name="given"), Tensor(5.0), Tensor(7.0, True)
    c = a * b * scale * _hidden
    shown = set(texts(draw(c)))
    assert {"a", "given", "scale", "c"} <= shown and not {"b", "_hidden"} & shown and a.name is c.name is None
    node = weakref.ref(c.node)
    del c
    assert node() is None


def test_a_constant_that_changed_between_uses_shows_both_values():
    x, c = Tensor(1.0, True), Tensor(17.0)
    y = x * c
    c.data = 19.0
    assert {"17", "19"} <= set(texts(draw((y + 1) * c + 1)))


def red(picture):
    return sum(RED in line for line in picture.body)


@np.errstate(all="ignore")
def test_red_is_for_a_fault_and_a_mask_is_none():
    x, mask = Tensor(np.ones((3, 3)), True), np.triu(np.full((3, 3), -np.inf), 1)
    written = x.copy()
    written[mask < 0] = -np.inf
    for scores in (x + mask, np.where(mask < 0, -np.inf, x), written):
        (y := nn.softmax(scores)[:, 0].sum()).backward()
        assert not red(draw(y)) and "masked" in texts(draw(y))
    assert red(draw(np.log(x - 1))) == red(draw((x + mask).sum())) == red(draw(np.exp(1000 * x))) == 1
    assert red(draw(x + np.full(3, np.nan))) == 2
    (y := np.sqrt(x - 1).sum()).backward()
    assert red(draw(y)) == 2  # x - 1 and x, whose gradients are infinite


def test_a_fault_among_the_operations_left_out_is_named():
    h = Tensor(2.0, True)
    with np.errstate(all="ignore"):
        for k in range(200):
            h = np.log(-h) if k == 100 else h * 1
    assert "the first fault is in log" in texts(draw(h))


@pytest.mark.parametrize("read", [lambda b: b[0], lambda b: b[1:][:2].sum(), lambda b: b.reshape(2, -1).T[0].sum()])
def test_numbers_written_later_never_show(read):
    x, buffer = Tensor(2.0, True), Tensor(np.zeros(1000))
    buffer[7] = 1
    buffer[0] = x
    buffer[1] = 3 * x
    y = read(buffer)
    buffer[5] = 777 * x
    buffer[6] = np.nan
    y.backward()
    for page in (draw(y).source, draw(y, detail="layers").source, animate(y).html):
        assert "not kept" in page and not re.search(r"to 777|to 1554|nan|not finite", page)


def test_an_array_that_was_read_whole_shows_and_its_earlier_states_do_not():
    x, buffer = Tensor(2.0, True), Tensor(np.zeros(1000))
    buffer[0] = x
    buffer[1] = 4 * x
    for y in (buffer, buffer.sum(), buffer[:900].sum()):
        shown = texts(draw(y))
        assert shown.count("0 to 8, mean 0.01") == shown.count("not kept") == 1
