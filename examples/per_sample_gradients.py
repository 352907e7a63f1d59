"""Find wrong labels: after some training they have the largest gradients. `vmap` gives each sample its own."""

import numpy as np
from sklearn.datasets import load_digits

import nn
from autograd import grad, vmap

SPOILT = 20


def main():
    images, labels = load_digits(return_X_y=True)
    x = images / 16
    labels[:SPOILT] = (labels[:SPOILT] + 5) % 10
    model = nn.MLP([64, 32, 10], nn.relu, rng=0)
    nn.fit(model, x, labels, epochs=30, rng=0, progress=False)

    def loss(parameters, image, label):
        return nn.cross_entropy(nn.functional_call(model, parameters, image), label)

    gradients = vmap(grad(loss), (None, 0, 0))(model.state_dict(), x, labels)
    sizes = np.sqrt(sum(np.sum(g.reshape(len(x), -1) ** 2, axis=1) for g in gradients.values()))
    found = np.count_nonzero(np.argsort(-sizes)[: 2 * SPOILT] < SPOILT)
    print(f"the {2 * SPOILT} largest of {len(x):,} gradients include {found} of the {SPOILT} wrong labels")
    return found / SPOILT


if __name__ == "__main__":
    main()
