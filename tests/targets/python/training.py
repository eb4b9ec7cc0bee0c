"""Imports PyTorch, and trains a little. With an argument, `augment` does three times the work."""

import sys
import threading

import torch

ROUNDS = 120_000 if sys.argv[1:] else 40_000


def augment(batch):
    noise = sum(number * number for number in range(ROUNDS))  # the costliest
    return batch + noise % 2


def train():
    torch.set_num_threads(1)
    model = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.ReLU(), torch.nn.Linear(64, 1))
    for _ in range(200):
        model(augment(torch.randn(256, 64))).sum().backward()


threads = [threading.Thread(target=train, name="trainer") for _ in range(2)]
for thread in threads:
    thread.start()
    thread.join()
