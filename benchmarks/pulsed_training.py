"""The training loop that crossbar-sim and AIHWKit both go through. It needs only torch."""

import os
import time

import torch
from torch import nn

# On one thread a process's own time can stand for the clock's, and other jobs on the machine disturb it far less.
ONE_THREAD = os.environ.get("OMP_NUM_THREADS") == os.environ.get("NUMBA_NUM_THREADS") == "1"
clock = time.process_time if ONE_THREAD else time.perf_counter


def train(net, optimiser, images, labels, batches):
    """Take a step for each batch of indices, and return the samples a second."""
    start = clock()
    for chosen in batches:
        optimiser.zero_grad()
        nn.functional.cross_entropy(net(images[chosen]), labels[chosen]).backward()
        optimiser.step()
    return sum(map(len, batches)) / (clock() - start)


@torch.no_grad()
def accuracy(net, images, labels):
    return (net.eval()(images).argmax(1) == labels).float().mean().item()
