"""draw's levels of detail, and the marks that layers leave for them."""

import gc
import re
import weakref

import numpy as np
import pytest
from pictures import ResNet, scalar_network, transformer
from test_pictures import red, texts

import nn
from autograd import Tensor, draw


def cards(picture):
    """The words on each card, by its id."""
    lines = [line.split(None, 1) for line in picture.body if "<table" in line]
    return {key: " ".join(re.sub(r"<[^>]*>|&#160;|\[label=<|> id=.*", " ", label).split()) for key, label in lines}


def edges(picture):
    said = cards(picture)
    return [(said[a], said[b]) for a, b in re.findall(r"(\w+) -> (\w+)", picture.source)]


def rms(x):
    return f"{np.sqrt(np.mean(np.square(x))):.2g}".replace("-", "−")


def test_a_scalar_network_is_whole_by_default():
    shown = texts(draw(scalar_network()))
    assert [shown.count(text) for text in ("×", "+", "tanh", "b", "Neuron")] == [32, 32, 9, 9, 9]
    assert not any("left out" in text for text in shown)


def test_all_shows_every_operation_up_to_its_limit():
    h = Tensor(0.5, True)
    for _ in range(499):
        h = np.sin(h)
    assert draw(h, detail="all").source.count("sin") == 499 and "489 operations left out" in draw(h).source
    with pytest.raises(ValueError, match=r"501 Tensors .* 500"):
        draw(np.sin(h), detail="all")
    with pytest.raises(ValueError, match='"layers"'):
        draw(h, detail="layer")
    assert "left out" not in draw(np.stack([Tensor(1.0, True) for _ in range(20)]), detail="all").source


def test_a_weight_that_every_step_uses_is_named_and_not_wired_across_the_picture():
    w, h = Tensor(0.5, True, name="weight"), 1.0
    for _ in range(40):
        h = np.tanh(w * h)
    assert texts(draw(h)).count("weight") == 40


def test_a_layer_shows_its_kind_the_users_shape_and_its_sizes():
    conv = nn.Conv2d(1, 3, 3, rng=0)
    u = conv(np.random.default_rng(0).normal(size=(2, 1, 6, 8)))
    pooled = nn.max_pool2d(u, 2)
    (pooled**2).sum().backward()
    values = pooled.numpy()
    assert list(cards(draw(pooled)).values()) == [
        f"u Conv2d (2, 3, 4, 6) rms {rms(u.numpy())} δ rms {rms(2 * values / np.sqrt(4))}",  # 1 in 4 wins its window
        f"pooled max_pool2d (2, 3, 2, 3) rms {rms(values)} δ rms {rms(2 * values)}",
    ]


def test_skip_connections_show():
    picture = draw(ResNet()(np.ones((2, 1, 28, 28))))
    into_sums = [source.split(" (")[0] for source, target in edges(picture) if target.startswith("+")]
    assert into_sums == ["relu", "blocks.0.norm2 BatchNorm", "max_pool2d", "blocks.1.norm2 BatchNorm"]
    assert texts(picture).count("Residual") == 2


def test_a_transformer_shows_its_attention_and_no_fault():
    picture = draw(transformer())
    shown = texts(picture)
    assert [shown.count(text) for text in ("Block", "Attention", "softmax", "@")] == [2, 2, 2, 4] and not red(picture)


def test_each_call_has_a_box_even_with_several_results():
    class Cell(nn.Module):
        def __init__(self):
            self.w = nn.Parameter(np.ones(2))

        def forward(self, h, c):
            c = c + self.w * h
            return np.tanh(c), c

    cell, state = Cell(), (np.ones(2), np.ones(2))
    for _ in range(3):
        state = cell(*state)
    picture = draw(state[0] + state[1], detail="layers")
    assert [said.split()[0] for said in cards(picture).values()] == ["Cell"] * 3 + ["+"]


def test_a_layer_that_does_nothing_has_no_box():
    model = nn.Sequential(nn.Linear(2, 2), nn.Dropout(), nn.ReLU()).eval()
    assert [said.split(" (")[0] for said in cards(draw(model([1, 2]), detail="layers")).values()] == [
        "0 Linear",
        "ReLU",
    ]


def test_a_fault_inside_a_layer_makes_it_red():
    layer = nn.Linear(2, 2)
    y = layer([1, 2])
    assert not red(draw(y, detail="layers"))
    layer.bias.grad = [0, np.nan]
    assert red(draw(y, detail="layers")) == 1


def test_a_mark_keeps_nothing_alive_and_makes_no_cycle():
    gc.disable()
    try:
        layer, x = nn.ReLU(), Tensor([1.0], True)
        y = layer.last = layer(x)
        alive = [weakref.ref(layer), weakref.ref(y.node)]
        del layer
        assert alive[0]() is None and "ReLU" in draw(y, detail="layers").source
        del y
        assert alive[1]() is None
    finally:
        gc.enable()
