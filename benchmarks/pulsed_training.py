"""The training loop that crossbar-sim and AIHWKit both go through. It needs only torch."""

import time

import torch
from torch import nn


def train(net, optimiser, images, labels, batches):
    """Take a step for each batch of indices, and return the samples a second."""
    start = time.perf_counter()
    for chosen in batches:
        optimiser.zero_grad()
        nn.functional.cross_entropy(net(images[chosen]), labels[chosen]).backward()
        optimiser.step()
    return sum(map(len, batches)) / (time.perf_counter() - start)


@torch.no_grad()
def accuracy(net, images, labels):
    return (net.eval()(images).argmax(1) == labels).float().mean().item()
