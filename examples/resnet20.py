"""ResNet-20 on CIFAR-10: accuracy on chips, and the report of the last one.

    python examples/resnet20.py WEIGHTS.npz IMAGES.npz

WEIGHTS holds the state_dict of Yerlan Idelbayev's pretrained ResNet-20 (github.com/akamaster/pytorch_resnet_cifar10)
as arrays. IMAGES holds ``images``, (n, 32, 32, 3) uint8, and ``labels``. The first 200 calibrate, and are not scored.
"""

import argparse

import numpy as np
import torch
from comparison import add_options, compare
from torch import nn
from torch.nn import functional

import crossbar_sim as xs


class Block(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.added = outputs - inputs
        self.conv1 = nn.Conv2d(inputs, outputs, 3, 2 if self.added else 1, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)

    def forward(self, x):
        y = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu()))
        if self.added:  # the shortcut has no weights
            x = functional.pad(x[..., ::2, ::2], (0, 0, 0, 0, self.added // 2, self.added // 2))
        return (y + x).relu()


class ResNet20(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(3, 16, 3, 1, 1, bias=False), nn.BatchNorm2d(16)
        self.layer1, self.layer2, self.layer3 = (
            nn.Sequential(Block(before, width), Block(width, width), Block(width, width))
            for before, width in ((16, 16), (16, 32), (32, 64))
        )
        self.linear = nn.Linear(64, 10)

    def forward(self, x):
        x = self.layer3(self.layer2(self.layer1(self.bn1(self.conv1(x)).relu())))
        return self.linear(x.mean((2, 3)))


def load(weights, images):
    """The trained network, the normalised images and their labels."""
    model = ResNet20()
    model.load_state_dict({name: torch.from_numpy(array) for name, array in np.load(weights).items()})
    data = np.load(images)
    pixels = (data["images"] / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return model.eval(), torch.tensor(pixels).float().permute(0, 3, 1, 2), torch.tensor(data["labels"]).long()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("weights")
    parser.add_argument("images")
    add_options(parser)
    options = parser.parse_args()
    model, x, labels = load(options.weights, options.images)
    chip = compare(model, lambda net: 100 * xs.models.accuracy(net, (x[200:], labels[200:])), x[:200], options)
    report = xs.models.report(chip, x[200:250])
    print(report.layers.round(3))
    report.plot().savefig("resnet20-report.png")
