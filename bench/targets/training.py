"""A PyTorch training loop on the CPU, for the given seconds. It prints a round's time."""

import sys
import time

import torch
from torch import nn

model = nn.Sequential(
    nn.Conv2d(3, 16, 3),
    nn.BatchNorm2d(16),
    nn.ReLU(),
    nn.MaxPool2d(2),
    nn.Flatten(2),
    nn.TransformerEncoderLayer(225, 5, 512, batch_first=True),
    nn.Flatten(),
    nn.Linear(16 * 225, 10),
)
optimizer = torch.optim.Adam(model.parameters())
print("ready", flush=True)
start, rounds = time.monotonic(), 0
while time.monotonic() < start + float(sys.argv[1]):
    rounds += 1
    optimizer.zero_grad()
    nn.functional.cross_entropy(
        model(torch.randn(64, 3, 32, 32)), torch.randint(10, (64,))
    ).backward()
    optimizer.step()
print((time.monotonic() - start) / rounds)
