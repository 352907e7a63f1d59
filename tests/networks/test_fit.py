"""The ready-made training loop."""

import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_equal

import nn
from autograd import jit
from nn import training

X = np.random.default_rng(0).normal(size=(50, 2))
Y = (X[:, 0] > X[:, 1]).astype(int)


def fit(model=None, x=X, y=Y, **options):
    model = model or nn.MLP([2, 8, 2], nn.tanh, rng=0)
    return model, nn.fit(model, x, y, **{"progress": False, "rng": 0, **options})


def test_it_learns_and_reports(capsys):
    model = nn.MLP([2, 8, 2], nn.tanh, dropout=0.1, rng=0)
    _, history = fit(model, optimizer=nn.Adam(model.parameters(), 0.05), epochs=20, validation=(X, Y), progress=True)
    logits = model(X).numpy()
    assert not model.training and len(history.loss) == len(history.val_loss) == 20
    assert history.val_accuracy[-1] == np.mean(logits.argmax(1) == Y) > 0.95
    assert history.val_loss[-1] == pytest.approx(np.mean(np.log(np.exp(logits).sum(1)) - logits[range(50), Y]))
    assert "val_accuracy" in capsys.readouterr().err


def test_the_epochs_loss_weighs_a_short_last_batch_by_its_rows():
    model = nn.MLP([2, 2], rng=0)
    _, history = fit(model, optimizer=nn.SGD(model.parameters(), 0), epochs=1, batch_size=48)
    assert history.loss == [pytest.approx(nn.cross_entropy(model(X), Y).item())]


class Moody(nn.MLP):
    def forward(self, x):
        y = super().forward(x)
        return y if y.sum() > -1e9 else -y


@pytest.mark.parametrize(("kind", "epochs"), [(nn.MLP, 400), (nn.MLP, 10**6), (Moody, 10**6)])
def test_a_long_run_follows_the_eager_one_whether_it_can_be_compiled_or_not(kind, epochs):
    eager, _ = fit(nn.MLP([2, 4, 2], dropout=0.2, rng=0), epochs=3)
    long, history = fit(kind([2, 4, 2], dropout=0.2, rng=0), epochs=epochs, on_epoch=lambda h: len(h.loss) == 3)
    assert len(history.loss) == 3
    for a, b in zip(eager.parameters(), long.parameters(), strict=True):
        assert_allclose(a.numpy(), b.numpy(), rtol=1e-10)


def test_lists_and_data_frames_equal_arrays():
    expected = fit(nn.MLP([2, 2], rng=0, dtype=np.float32), X.astype(np.float32))[0].state_dict()
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": Y}, index=np.arange(50)[::-1])
    forms = [(X.tolist(), Y.tolist()), (frame[["a", "b"]], frame.y), (frame[["a", "b"]].convert_dtypes(), frame[["y"]])]
    for x, y in [
        *forms,
        (pd.DataFrame(X), pd.Series(Y, range(0, 100, 2))),
        (X, Y == 1),
        (X, Y * 1.0),
        (X, frame.y.astype("category")),
    ]:
        assert_equal(fit(nn.MLP([2, 2], rng=0, dtype=np.float32), x, y)[0].state_dict(), expected)


def test_regression_and_binary_targets():
    for loss, y, accuracies in ((nn.mse_loss, X[:, 0], 0), (nn.binary_cross_entropy_with_logits, Y, 10)):
        _, history = fit(nn.Linear(2, 1, rng=0), X, y, loss=loss, validation=(X, y))
        assert history.loss[-1] < history.loss[0]
        assert len(history.val_accuracy) == accuracies


def _with(array, row, entry):
    array = array.astype(type(entry) if isinstance(entry, (int, float)) else object)
    array[row] = entry
    return array


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"y": Y[:-1]}, "x has 50 rows and y has 49"),
        ({"x": _with(X, 7, np.nan)}, "x holds nan in row 7"),
        ({"x": _with(X, 8, None)}, "x holds None in row 8"),
        ({"x": [[1, 2], [3]]}, "differ in length"),
        ({"x": X[:0], "y": Y[:0]}, "at least one row"),
        ({"y": np.where(Y, "cat", "dog")}, r"y holds '\w+' in row 0.*np\.unique"),
        ({"y": _with(Y, 49, 2)}, "y holds 2 in row 49.*0 to 1"),
        ({"y": X[:, 0]}, "mse_loss"),
        ({"y": X}, "probabilities.*mse_loss"),
        ({"optimizer": nn.Adam}, r"nn\.Adam\(model"),
        ({"validation": (_with(X, 3, np.inf), Y)}, "validation x holds inf in row 3"),
        ({"x": pd.DataFrame(X, columns=[*"ab"]), "validation": (pd.DataFrame(X, columns=[*"ba"]), Y)}, "columns"),
        ({"x": pd.DataFrame(X), "y": pd.Series(Y)[::-1]}, r"indexes of x and y differ.*y\.loc"),
        ({"x": pd.DataFrame(X, range(1, 51)), "y": pd.Series(Y, range(2, 52))}, "indexes"),
        ({"validation": (X, _with(Y, 9, 5))}, "validation y holds 5 in row 9"),
        ({"validation": (X[:, :1], Y)}, "needs 2 features"),
        ({"patience": 3}, "needs validation"),
        ({"optimizer": nn.SGD([nn.Parameter(1.0)], 0.1)}, "none of this model's"),
    ],
)
def test_bad_data_is_refused_before_training(options, message):
    model = nn.MLP([2, 2], rng=0)
    before = model.state_dict()
    with pytest.raises((TypeError, ValueError), match=message):
        fit(model, **options)
    assert_equal(model.state_dict(), before)


@pytest.mark.filterwarnings("ignore:overflow", "ignore:invalid")
@pytest.mark.parametrize("epochs", [200, 10**6])
def test_a_diverging_run_ends_with_an_error_and_finite_weights(epochs):
    model = nn.Linear(2, 1, rng=0)
    with pytest.raises(ValueError, match=r"loss became inf.*learning rate"):
        fit(model, X, X[:, 0], loss=nn.mse_loss, optimizer=nn.SGD(model.parameters(), 1e3), epochs=epochs)
    assert np.isfinite(model.weight.numpy()).all()


def test_after_an_interrupt_the_model_is_usable():
    model, calls = nn.MLP([2, 4, 2], dropout=0.5), iter(range(3))

    def loss(logits, y):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        return nn.cross_entropy(logits, y)

    with pytest.raises(KeyboardInterrupt):
        fit(model, loss=loss)
    assert_equal(model(X).numpy(), model(X).numpy())
    assert len(fit(model, epochs=1)[1].loss) == 1


class Restless(nn.MLP):
    """Each forward pass draws noise and leaves a mark, so one too many or too few would show."""

    calls = 0

    def forward(self, x):
        self.calls += 1
        return super().forward(x + np.random.randn(*x.shape)) / self.calls


@pytest.mark.parametrize("batch_size", [1, 7, 50, 64])
def test_it_takes_the_eager_loops_steps_and_no_other_forward_pass(batch_size):
    x, y, model = np.tile(X, (3, 1)), np.tile(Y, 3), Restless([2, 2], rng=0)
    opt, rng = nn.Adam(model.parameters()), np.random.default_rng(0)
    np.random.seed(0)
    for _ in range(2):
        for rows in np.split(rng.permutation(150), range(batch_size, 150, batch_size)):
            opt.zero_grad()
            nn.cross_entropy(model(x[rows]), y[rows]).backward()
            opt.step()
    np.random.seed(0)
    assert_equal(
        fit(Restless([2, 2], rng=0), x, y, epochs=2, batch_size=batch_size)[0].state_dict(), model.state_dict()
    )


def test_a_model_that_changes_at_every_epoch_is_not_compiled_each_time(monkeypatch):
    steps = []
    monkeypatch.setattr(training, "jit", lambda f: steps.append(jit(f, "numpy")) or steps[-1])

    def run(epochs):
        model = nn.MLP([2, 4, 2], dropout=0.5, rng=0)

        def change(history):
            model.dropout.p *= 0.9
            model.layers[0].bias.requires_grad ^= True
            return len(history.loss) == 20

        return fit(model, epochs=epochs, batch_size=25, on_epoch=change)[1].loss

    assert_allclose(run(10**6), run(20), rtol=1e-10)
    assert sum(step.compilations for step in steps) == 3


@pytest.mark.parametrize(("verdict", "epochs"), [([1], 4), (1, 4), (np.ones(2), 4), (True, 1), (np.True_, 1)])
def test_only_true_stops(verdict, epochs):
    assert len(fit(epochs=4, on_epoch=lambda history: verdict)[1].loss) == epochs


class Pair(nn.MLP):
    def forward(self, x):
        y = super().forward(x)
        return y, {"size": (y * y).sum(1)}


def test_a_model_that_returns_a_tuple():
    def loss(output, y):
        return nn.cross_entropy(output[0], y) + output[1]["size"].mean()

    x, y = np.tile(X, (30, 1)), np.tile(Y, 30)
    model, history = fit(Pair([2, 2], rng=0), loss=loss, validation=(x, y), epochs=2)
    assert history.val_loss[-1] == pytest.approx(loss(model(x), y).item())
    assert_allclose(nn.predict(model, x)[1]["size"], model(x)[1]["size"].numpy())


def test_no_bar_where_none_is_wanted_or_possible(monkeypatch):
    monkeypatch.setenv("TQDM_DISABLE", "1")
    code = "import nn; nn.fit(nn.Linear(1, 2), [[0]], [0])"
    assert subprocess.check_output([sys.executable, "-c", code], stderr=subprocess.STDOUT) == b""
    monkeypatch.setattr(sys, "stderr", None)
    assert len(fit(progress=True)[1].loss) == 10


@pytest.mark.parametrize("epochs", [12, 100, 10**6])
def test_patience_stops_and_goes_back_to_the_best_epoch(epochs):
    model = nn.Sequential(nn.Linear(2, 2, rng=0), nn.BatchNorm(2))
    model.view = np.broadcast_to(model[0].bias, (3, 2))
    noisy = np.where(np.arange(50) % 4, Y, 1 - Y)
    options = {"optimizer": nn.Adam(model.parameters(), 0.05), "validation": (X, noisy), "epochs": epochs}
    _, history = fit(model, patience=15, **options)
    best = np.argmin(history.val_loss)
    assert best < 11 and len(history.loss) == min(best + 16, epochs)
    assert nn.cross_entropy(model(X), noisy).item() == pytest.approx(history.val_loss[best])
    assert not model.training


@pytest.mark.filterwarnings("ignore:divide", "ignore:invalid")
def test_a_gradient_that_is_not_finite_does_not_cost_the_weights():
    model, states = nn.Linear(2, 2, rng=0), []

    def loss(logits, y):
        return nn.cross_entropy(logits, y) + (np.sqrt(logits * 0).sum() if len(states) == 2 else 0)

    with pytest.raises(ValueError, match="no longer finite"):
        fit(model, loss=loss, on_epoch=lambda history: states.append(model.state_dict()))
    assert_equal(model.state_dict(), states[-1])


def test_predict_uses_eval_mode_and_puts_each_mode_back():
    model, x = nn.Sequential(nn.Linear(2, 3), nn.Dropout(), nn.BatchNorm(3).eval()), np.tile(X, (50, 1))
    outputs = nn.predict(model, pd.DataFrame(x))
    assert [module.training for module in (model, *model)] == [True, True, True, False]
    assert_allclose(outputs, model.eval()(x).numpy(), strict=True)
    assert nn.predict(model, X).flags.writeable


@pytest.mark.parametrize("curve", [[3, 2, 1], [1, 1e-3, 1e-9], [0, 0], [-1], [1, np.nan, np.inf, 0.5]])
def test_a_history_draws_each_finite_value_inside_its_picture(curve):
    svg = ElementTree.fromstring(nn.History(curve, curve)._repr_svg_())
    lines = [line.get("points").split()[:-1] for line in svg.iter("{http://www.w3.org/2000/svg}polyline")]
    heights, finite = [float(point.split(",")[1]) for point in lines[0]], np.array(curve)[np.isfinite(curve)]
    assert len(lines) == 2 and all(0 <= height < int(svg.get("height")) for height in heights)
    assert_equal(np.sign(np.diff(heights)), -np.sign(np.diff(finite)))
