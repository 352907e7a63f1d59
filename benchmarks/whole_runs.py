"""Whole training runs, compile time included: `nn.fit` beside scikit-learn and PyTorch, on real data.

Each run is a new process. The clock starts once imports are done and the data are in memory.
"""

import argparse
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path
from statistics import median

import numpy as np
from run import ENVIRONMENT, HERE, row

RECIPES = {  # relu and Adam throughout
    "digits": {"sizes": [64, 64, 10], "epochs": 200, "batch": 32, "lr": 1e-3, "decay": 1},
    "Fashion-MNIST": {"sizes": [784, 256, 128, 100, 10], "epochs": 15, "batch": 128, "lr": 1e-3, "decay": 1},
    "Fashion-MNIST, decay": {"sizes": [784, 256, 128, 100, 10], "epochs": 15, "batch": 128, "lr": 2e-3, "decay": 0.85},
}


def deltagrad(sizes, epochs, batch, lr, decay):
    import nn

    def train(x, y, seed):
        model = nn.MLP(sizes, nn.relu, rng=seed, dtype=np.float32)
        opt = nn.Adam(model.parameters(), lr)

        def slow_down(history):
            opt.lr *= decay

        nn.fit(
            model, x, y, optimizer=opt, epochs=epochs, batch_size=batch, on_epoch=slow_down, rng=seed, progress=False
        )
        return lambda x: model(x).numpy().argmax(1)

    return train


def scikit_learn(sizes, epochs, batch, lr, decay):
    from sklearn.neural_network import MLPClassifier

    warnings.filterwarnings("ignore", "Stochastic Optimizer")  # it stops at the set number of epochs, as it should
    options = {
        "alpha": 0,
        "batch_size": batch,
        "learning_rate_init": lr,
        "max_iter": epochs,
        "n_iter_no_change": epochs,
    }
    return lambda x, y, seed: MLPClassifier(sizes[1:-1], random_state=seed, **options).fit(x, y).predict


def pytorch(sizes, epochs, batch, lr, decay):
    import torch
    import torch._dynamo  # which the first optimiser would import on the clock

    def train(x, y, seed):
        torch.manual_seed(seed)
        layers = [f for k in range(len(sizes) - 1) for f in (torch.nn.Linear(*sizes[k : k + 2]), torch.nn.ReLU())]
        model, x, y = torch.nn.Sequential(*layers[:-1]), torch.from_numpy(x), torch.from_numpy(y).long()
        opt = torch.optim.Adam(model.parameters(), lr, fused=True)
        for _ in range(epochs):
            for rows in torch.randperm(len(x)).split(batch):
                opt.zero_grad()
                torch.nn.functional.cross_entropy(model(x[rows]), y[rows]).backward()
                opt.step()
            opt.param_groups[0]["lr"] *= decay
        return lambda x: model(torch.from_numpy(x)).argmax(1).numpy()

    return train


def one_run(library, recipe, seed, file):
    train, (x, y, x_test, y_test) = globals()[library](**RECIPES[recipe]), np.load(file).values()
    start = time.perf_counter()
    predict = train(x, y, int(seed))
    print(time.perf_counter() - start, np.mean(predict(x_test) == y_test))


def data(recipe, folder):
    if recipe == "digits":
        from sklearn.datasets import load_digits
        from sklearn.model_selection import train_test_split

        x, y = load_digits(return_X_y=True)
        x, x_test, y, y_test = train_test_split((x / 16).astype(np.float32), y, stratify=y, random_state=0)
        return x, y, x_test, y_test
    sys.path.append(str(HERE.parent / "examples"))
    from fashion_mnist import read_split

    return *read_split(folder, "train"), *read_split(folder, "t10k")


def compare(options):
    row("data", "library", "seconds, median", "test accuracy, mean")
    row(*["---"] * 4)
    for recipe in options.recipes:
        libraries = {"deltagrad": sys.executable, "scikit_learn": sys.executable, "pytorch": options.peers}
        if RECIPES[recipe]["decay"] != 1:
            del libraries["scikit_learn"]  # its Adam has no schedule
        results = {library: [] for library in libraries}
        with tempfile.TemporaryDirectory() as folder:
            np.savez(file := Path(folder, "data.npz"), *data(recipe, options.folder))
            for seed in range(options.seeds):
                for library, python in libraries.items():
                    command = [python, __file__, "--one", library, recipe, str(seed), file]
                    results[library].append([*map(float, subprocess.check_output(command, env=ENVIRONMENT).split())])
        for library, runs in results.items():
            seconds, accuracies = zip(*runs, strict=True)
            row(recipe, library, f"{median(seconds):.2f}", f"{np.mean(accuracies):.2%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", default="/usr/share/datasets/fashion-mnist", help="of the IDX files")
    parser.add_argument("--recipes", nargs="*", default=list(RECIPES))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--peers", default=str(HERE.parent / ".venv-peers/bin/python"))
    parser.add_argument("--one", nargs=4, help=argparse.SUPPRESS)
    options = parser.parse_args()
    one_run(*options.one) if options.one else compare(options)
