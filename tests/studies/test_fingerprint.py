import pytest

from crossbar_sim.runs.fingerprint import fingerprint

CODE = """
import functools, threading, numpy as np, torch
LIMIT, NAMES, LOCK, UNUSED = 0.5, {"a", "b"}, threading.Lock(), 1
class Net(torch.nn.Linear):
    def forward(self, x):
        return super().forward(x).relu()
def helper(x, power=2):
    return x ** power + LIMIT
def make(scale):
    def metric(data, chip):
        with LOCK:
            return [helper(x) * scale for x in data if x in NAMES]
    return metric
torch.manual_seed(0)
loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(torch.ones(3).bfloat16()), batch_size=2)
value = Net(2, 2), functools.partial(make(3), np.arange(4)), loader
"""


def of(code):
    exec(code, space := {"__name__": "users_script"})
    return fingerprint(space["value"])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("0.5", "0.6"),
        ('"b"', '"c"'),
        ("relu", "tanh"),
        ("power=2", "power=3"),
        ("+ LIMIT", "- LIMIT"),
        ("make(3)", "make(4)"),
        ("arange(4)", "arange(1, 5)"),
        ("manual_seed(0)", "manual_seed(1)"),
        ("ones", "zeros"),
        ("batch_size=2", "batch_size=3"),
    ],
)
def test_any_change_that_can_reach_a_result_shows(old, new):
    assert of(CODE.replace(old, new)) != of(CODE)


def test_comments_and_unused_names_do_not():
    assert of("# a remark\n" + CODE.replace("Lock(), 1", "Lock(), 2")) == of(CODE)
