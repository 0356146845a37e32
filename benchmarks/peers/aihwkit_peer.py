"""Train with AIHWKit as benchmarks.learning asks, in an environment of its own. It answers each line with one of JSON.

python -m benchmarks.peers.aihwkit_peer DATA
"""

import json
import sys

import torch
from aihwkit.nn.conversion import convert_to_analog
from aihwkit.optim import AnalogSGD
from aihwkit.simulator import presets

from benchmarks.pulsed_training import accuracy, train


def configuration(preset, seed):
    """A preset as it comes, with one tile for each layer."""
    config = getattr(presets, preset)()
    config.mapping.max_input_size = config.mapping.max_output_size = 0
    config.device.construction_seed = seed + 1  # 0 would mean a random one
    return config


data = torch.load(sys.argv[1])
for line in sys.stdin:
    request = json.loads(line)
    if "preset" in request:
        model = torch.load(request["model"], weights_only=False)
        net = convert_to_analog(model, configuration(request["preset"], request["seed"]))
        optimiser = AnalogSGD(net.parameters(), lr=request["lr"])
        answer = None
    elif "batches" in request:
        answer = train(net.train(), optimiser, *data["train"], list(map(torch.tensor, request["batches"])))
    else:
        answer = accuracy(net, *data["test"])
    print(json.dumps(answer), flush=True)
