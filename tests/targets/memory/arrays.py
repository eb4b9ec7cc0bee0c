"""Keeps 32 MiB of arrays and 16 MiB of tensors, and drops many more."""

import numpy as np
import torch

KEPT = []
print("ready", flush=True)
input()
for _ in range(32):
    KEPT.append(np.ones(1 << 17))
    KEPT.append(torch.ones(1 << 17))
    (torch.ones(1 << 20) + 1).numpy().copy()
