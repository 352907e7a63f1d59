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
