"""Logic gates as networks of sigmoid units, from their Θ; then XOR learnt from scratch."""

from itertools import product
from pathlib import Path

import numpy as np

import nn

AND, OR, NOR, NOT = [-30, 20, 20], [-10, 20, 20], [10, -20, -20], [10, -20]
GATES = {"AND": [AND], "OR": [OR], "NOR": [NOR], "NOT": [NOT], "XNOR": [[AND, NOR], OR], "XOR": [[AND, NOR], OR, NOT]}


def truth_table(name, model):
    inputs = np.array(list(product([0, 1], repeat=model.layers[0].weight.shape[1])))
    *hidden, output = (nn.sigmoid(u).numpy() for u in model.preactivations(inputs))
    print(f"\n{name}")
    for k, bits in enumerate(inputs):
        print(f"  {bits}", *(f"-> {h[k].round().astype(int)}" for h in hidden), f"-> {output[k, 0]:.3f}")
    return output[:, 0].round().tolist()


def main(out=Path("out")):
    tables = {name: truth_table(name, nn.MLP.from_theta(thetas)) for name, thetas in GATES.items()}
    model = nn.MLP([2, 4, 1], rng=0)
    x, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    opt = nn.Adam(model.parameters(), lr=0.1)
    nn.fit(model, x, y, loss=nn.binary_cross_entropy_with_logits, optimizer=opt, epochs=400, rng=0, progress=False)
    tables["learnt XOR"] = truth_table("learnt XOR", model)
    out.mkdir(exist_ok=True)
    nn.draw_network(model, out / "learnt_xor.png")
    return tables


if __name__ == "__main__":
    main()
