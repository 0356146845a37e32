"""Run AIHWKit's standard model on a job that benchmarks.standard wrote, in an environment of its own. Prints JSON.

python -m benchmarks.peers.aihwkit_inference_peer JOB
"""

import json
import sys
import time

import torch
from aihwkit.nn.conversion import convert_to_analog
from aihwkit.simulator.presets import StandardHWATrainingPreset

job = torch.load(sys.argv[1], weights_only=False)
config = StandardHWATrainingPreset()
config.pre_post.input_range.init_from_data = 0
torch.manual_seed(job["seed"])

with torch.no_grad():
    model = convert_to_analog(job["model"], config, ensure_analog_root=False).eval()
    layers = [model.get_submodule(name) for name in job["ranges"]]
    for layer, limit in zip(layers, job["ranges"].values(), strict=True):
        for tile in layer.analog_tiles():
            tile.input_range.fill_(limit)
        layer.program_analog_weights()

    outputs, seconds = [], 0.0
    for age in job["ages"]:
        for layer in layers:
            layer.drift_analog_weights(age)
        start = time.perf_counter()
        outputs.append(torch.cat([model(part) for part in job["x"].split(100)]))
        seconds += time.perf_counter() - start
torch.save(outputs, job["out"])
print(json.dumps({"seconds": seconds}))
