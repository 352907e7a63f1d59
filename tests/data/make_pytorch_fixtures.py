"""Writes the files that hold PyTorch's own answers. Run it with the interpreter that has the benchmark's peers."""

import json
from pathlib import Path

import torch
from safetensors.torch import save_file

HERE, START, STEPS = Path(__file__).parent, [0.5, -1.2, 2.0], 20
CASES = [
    ("SGD", {"lr": 0.05}, None),
    ("SGD", {"lr": 0.02, "momentum": 0.9, "weight_decay": 0.1}, 1.5),
    ("Adam", {}, None),
    ("Adam", {"lr": 0.05, "betas": (0.8, 0.9), "eps": 1e-3, "weight_decay": 0.1}, None),
    ("AdamW", {"lr": 0.05}, 1.5),
]

cases = []
for name, options, clip in CASES:
    w, late = (torch.tensor(x, dtype=torch.float64, requires_grad=True) for x in (START, 1.0))
    opt = getattr(torch.optim, name)([w, late], **options)
    for k in range(STEPS):
        opt.zero_grad()
        loss = (torch.sin(3 * w) * w).sum()
        (loss + late**4 if k >= 5 else loss).backward()
        if clip:
            torch.nn.utils.clip_grad_norm_([w, late], clip)
        opt.step()
    cases.append({"optimizer": name, "options": options, "clip": clip, "end": [*w.tolist(), late.item()]})

torch.manual_seed(0)
layers = (
    torch.nn.Embedding(5, 3),
    torch.nn.Linear(3, 4),
    torch.nn.GELU("tanh"),
    torch.nn.LayerNorm(4),
    torch.nn.Linear(4, 2),
)
model = torch.nn.Sequential(*layers)
save_file(model.state_dict(), HERE / "pytorch.safetensors")
record = {"start": START, "steps": STEPS, "cases": cases, "outputs": model(torch.arange(5)).tolist()}
(HERE / "pytorch_answers.json").write_text(json.dumps(record, indent=1) + "\n")

# A CNN's weights before and after five steps. The images are coarse, so the first pooling meets ties.
cnn = torch.nn.Sequential(
    torch.nn.Conv2d(2, 3, 1),
    torch.nn.MaxPool2d(2),
    torch.nn.Conv2d(3, 4, (3, 2), stride=(2, 1), padding=(1, 2), bias=False),
    torch.nn.BatchNorm2d(4),
    torch.nn.ReLU(),
    torch.nn.MaxPool2d((1, 2)),
    torch.nn.Flatten(),
    torch.nn.Linear(36, 5),
    torch.nn.BatchNorm1d(5, momentum=0.3),
).double()
save_file(cnn.state_dict(), HERE / "pytorch_cnn.safetensors")
x, y = torch.randint(2, (6, 2, 11, 9)).double().requires_grad_(), torch.arange(6) % 5
opt, losses = torch.optim.SGD(cnn.parameters(), lr=0.05, momentum=0.9), []
for _ in range(5):
    opt.zero_grad()
    x.grad, loss = None, torch.nn.functional.cross_entropy(cnn(x), y)
    loss.backward()
    opt.step()
    losses.append(loss.detach())
answers = {"x": x, "y": y, "x_grad": x.grad, "losses": torch.stack(losses), "outputs": cnn.eval()(x)}
save_file(cnn.state_dict() | answers, HERE / "pytorch_cnn_answers.safetensors")
