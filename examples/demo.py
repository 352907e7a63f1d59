"""The whole path: train on handwritten digits with a compiled step, then check and draw what happened."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from tqdm import trange

import nn
from autograd import draw, gradcheck, jit
from nn.closed_form import backprop


def main(out=Path("out")):
    images, labels = load_digits(return_X_y=True)
    x, x_test, y, y_test = train_test_split(images / 16, labels, test_size=0.25, stratify=labels, random_state=0)
    model = nn.MLP([64, 64, 32, 10], activation=nn.sigmoid, rng=0)
    opt = nn.SGD(model.parameters(), lr=0.2, momentum=0.9)

    @jit
    def step(x, y):
        opt.zero_grad()
        loss = nn.cross_entropy(model(x), y)
        loss.backward()
        opt.step()
        return loss

    rng, losses, accuracies = np.random.default_rng(0), [], []
    for _ in trange(100, desc=f"training ({step.backend} back end)", unit="epoch"):
        batches = rng.permutation(len(x))[: len(x) // 32 * 32].reshape(-1, 32)
        losses.append(np.mean([step(x[rows], y[rows]).item() for rows in batches]))
        accuracies.append(np.mean(nn.predict(model, x_test).argmax(axis=1) == y_test))
    print(f"\naccuracy on {len(x_test)} held-out digits: {accuracies[-1]:.1%}\n")

    # The digit that the model is least sure of has the largest δ to show.
    worst = nn.cross_entropy(model(x_test), y_test, reduction="none").numpy().argmax()
    image, target = x_test[worst], np.eye(10)[y_test[worst]]
    model.zero_grad()
    us = model.preactivations(image)
    loss = nn.cross_entropy(us[-1], target)
    loss.name = "loss"
    loss.backward()
    weights, biases = ([layer.weight.numpy() for layer in model.layers], [layer.bias.numpy() for layer in model.layers])
    gaps = []
    with np.printoptions(precision=6, threshold=5, edgeitems=2, floatmode="fixed", sign=" "):
        for k, (u, delta) in enumerate(zip(us, backprop(weights, biases, image, target).deltas, strict=True), 1):
            gaps.append(np.abs(u.grad - delta).max())
            print(f"delta {k}  engine       {u.grad}\n         closed form  {delta}")
            print(f"         largest difference {gaps[-1]:.1e}")
    print(f"\n{gradcheck(lambda image: nn.cross_entropy(model(image), target), image)}\n")

    out.mkdir(exist_ok=True)
    draw(loss, out / "digits_graph.png")
    figure, (left, right) = plt.subplots(1, 2, figsize=(8, 3), layout="constrained")
    left.semilogy(losses)
    left.set(xlabel="epoch", ylabel="training loss")
    right.plot(accuracies)
    right.set(xlabel="epoch", ylabel="held-out accuracy", ylim=(0.8, 1))
    figure.savefig(out / "digits_learning.png")
    print(f"wrote {out / 'digits_graph.png'} and {out / 'digits_learning.png'}")
    return accuracies[-1], max(gaps)


if __name__ == "__main__":
    main()
