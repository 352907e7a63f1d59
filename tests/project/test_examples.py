"""Each example runs and reaches the result that it is there to show."""

import gzip
import io
import sys

import numpy as np
import pytest


def test_demo_on_a_console_without_greek(tmp_path, capsys, monkeypatch):
    from demo import main

    monkeypatch.setattr(sys, "stdout", console := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    accuracy, gap = main(tmp_path)
    console.seek(0)
    assert accuracy >= 0.96 and gap < 1e-12
    assert "native" in capsys.readouterr().err and "gradcheck passed" in console.read()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["digits_graph.png", "digits_learning.png"]


def test_pictures(tmp_path):
    from pictures import main

    assert len(main(tmp_path)) == len([path for path in tmp_path.iterdir() if "<svg" in path.read_text("utf-8")]) == 13


def test_least_squares():
    from least_squares import main

    assert main() < 1e-9


def test_logistic_regression(tmp_path):
    from logistic_regression import main

    straight, curved = main(tmp_path)
    assert straight < 0.8 and curved > 0.97


def test_gates(tmp_path):
    from gates import main

    assert main(tmp_path) == {
        "AND": [0, 0, 0, 1],
        "OR": [0, 1, 1, 1],
        "NOR": [1, 0, 0, 0],
        "NOT": [1, 0],
        "XNOR": [1, 0, 0, 1],
        "XOR": [0, 1, 1, 0],
        "learnt XOR": [0, 1, 1, 0],
    }


@pytest.mark.parametrize("cnn", [False, True])
def test_fashion_mnist_on_small_idx_files(tmp_path, cnn):
    from fashion_mnist import main

    rng = np.random.default_rng(0)
    for split, suffix, pack in (("train", ".gz", gzip.compress), ("t10k", "", bytes)):
        labels = rng.integers(10, size=400, dtype=np.uint8)
        images = rng.integers(50, size=(400, 28, 28), dtype=np.uint8)
        images[np.arange(400), labels * 2] = 255  # the class is which row is bright
        for name, array in (("images-idx3", images), ("labels-idx1", labels)):
            header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
            (tmp_path / f"{split}-{name}-ubyte{suffix}").write_bytes(pack(header + array.tobytes()))
    assert main(tmp_path, cnn) > 0.95


def test_convolution(tmp_path):
    from convolution import main

    assert main(tmp_path) > 0.96


def test_gaussian_process():
    from gaussian_process import main

    assert main() == pytest.approx([1, 1, 1], rel=0.25)


def test_physics_informed():
    from physics_informed import main

    assert main() < 1e-3


def test_ode_fit():
    from ode_fit import main

    assert main() == pytest.approx([1, 1, 1, 1], rel=0.03)


def test_per_sample_gradients():
    from per_sample_gradients import main

    assert main() >= 0.9


def test_transformer():
    from transformer import TEXT, main

    assert main() == TEXT


def test_the_transformer_does_not_look_ahead():
    from transformer import Transformer

    first, second = Transformer()(np.array([[1, 2, 3, 4], [1, 2, 5, 6]])).numpy()
    assert np.allclose(first[:2], second[:2]) and not np.allclose(first[2:], second[2:])


def test_lstm():
    from lstm import SOUNDS, main

    assert main() == [f"{animal} at home says {sound}." for animal, sound in SOUNDS.items()]
