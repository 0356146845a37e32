"""Reference networks."""

from collections import OrderedDict
from itertools import pairwise

from torch import nn


def lenet(widths: tuple[int, int, int] = (20, 50, 500), classes: int = 10) -> nn.Sequential:
    """LeNet for 1x28x28 images: two 5x5 convolutions and two linear layers. It returns logits."""
    first, second, hidden = widths
    return nn.Sequential(
        OrderedDict(
            conv1=nn.Conv2d(1, first, 5),
            pool1=nn.MaxPool2d(2),
            relu1=nn.ReLU(),
            conv2=nn.Conv2d(first, second, 5),
            pool2=nn.MaxPool2d(2),
            relu2=nn.ReLU(),
            flatten=nn.Flatten(),
            fc1=nn.Linear(16 * second, hidden),
            relu3=nn.ReLU(),
            fc2=nn.Linear(hidden, classes),
        )
    )


def perceptron(widths: tuple[int, ...] = (256, 128), classes: int = 10) -> nn.Sequential:
    """The sigmoid network of the literature on learning by pulses, for 1x28x28 images. It returns logits."""
    layers: dict[str, nn.Module] = {"flatten": nn.Flatten()}
    for number, (inputs, outputs) in enumerate(pairwise((784, *widths)), 1):
        layers |= {f"fc{number}": nn.Linear(inputs, outputs), f"sigmoid{number}": nn.Sigmoid()}
    layers[f"fc{len(widths) + 1}"] = nn.Linear((784, *widths)[-1], classes)
    return nn.Sequential(OrderedDict(layers))
