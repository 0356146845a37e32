"""The remedies that need no training, on a pretrained ResNet-20: one chip, or five copies of it.

    python examples/equal_devices_cifar10.py WEIGHTS.npz IMAGES.npz

The files are those of resnet20.py. The first half of the images calibrates and validates, and the second is scored.
"""

from functools import partial

import resnet20
from equal_devices import MEMBERS, METHODS, common_options, show

import crossbar_sim as xs
from crossbar_sim import ensembles, models
from crossbar_sim.ensembles import recovery
from crossbar_sim.support import seeds


def trial(chip, hardware, x, labels, number):
    rows, half = [], len(labels) // 2
    for programming, aware in recovery.PROGRAMMING.items():
        written = hardware.replace(fault_aware=aware)
        copies = [models.reprogram(chip, written, seed=seeds.derive(number, k)) for k in range(MEMBERS)]
        answers = ensembles.Committee(copies).probabilities(x)
        for design, groups in ("one chip", answers[:, None]), ("five copies", [answers]):
            for method in METHODS:
                found = [ensembles.fit(method, group[:, :half], labels[:half])(group[:, half:]) for group in groups]
                error = 100 * (labels[half:] != found).mean()
                rows.append({"design": design, "remedy": f"{programming}, {method}", "error": error})
    return rows


if __name__ == "__main__":
    parser = common_options(__doc__)
    parser.add_argument("weights")
    parser.add_argument("images")
    parser.add_argument("--stuck", type=float, default=0.003, help="fraction at each end")
    options = parser.parse_args()
    model, x, labels = resnet20.load(options.weights, options.images)
    hardware = xs.Hardware.preset("naive", effects=[xs.StuckAt(options.stuck, options.stuck)])
    chip, scored = xs.convert(model, xs.Hardware.preset("naive"), calibration=x[:200]), slice(len(x) // 2, None)
    for name, network in ("in float", model), ("on a chip without faults", chip):
        print(f"{1 - models.accuracy(network, (x[scored], labels[scored])):.2%} error {name}")
    show(partial(trial, chip, hardware, x, labels.numpy()), options, options.out / "cifar10")
