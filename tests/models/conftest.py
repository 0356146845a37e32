import pytest
import torch
from torch import nn


class Net(nn.Module):
    """Flattens with ``view``, as many users' models do."""

    def __init__(self):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(3, 8, 3, padding=1, bias=False), nn.BatchNorm2d(8)
        self.head = nn.Sequential(nn.Linear(128, 32), nn.ReLU(), nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 32))

    def forward(self, x):
        x = nn.functional.max_pool2d(self.norm(self.conv(x)).relu_(), 2)
        return self.head(x.view(len(x), -1))


@pytest.fixture
def x():
    return torch.randn(40, 3, 8, 8, generator=torch.Generator().manual_seed(0))


@pytest.fixture
def model(x):
    torch.manual_seed(0)
    model = Net()
    model(3 * x + 1)
    return model.eval()
