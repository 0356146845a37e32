"""Time aihwkit-lightning on a job that benchmarks.compare wrote, in an environment of its own. Prints JSON.

python -m benchmarks.peers.lightning_peer JOB
"""

import copy
import json
import sys

import torch
from aihwkit_lightning.nn.conversion import convert_to_analog
from aihwkit_lightning.simulator.configs import TorchInferenceRPUConfig

from benchmarks.timing import seconds

job = torch.load(sys.argv[1], weights_only=False)
config = TorchInferenceRPUConfig()
config.mapping.max_input_size = 128
config.forward.inp_res = config.forward.out_res = 254
config.forward.out_bound = 1.0
ranges = config.pre_post.input_range
ranges.enable, ranges.fast_mode, ranges.init_from_data = True, True, 0

with torch.no_grad():
    model = convert_to_analog(job["model"], config, ensure_analog_root=False).to(job["x"].device)
    for name, (dac_range, adc_range, noise) in job["ranges"].items():
        layer = model.get_submodule(name)
        layer.input_range.fill_(dac_range)
        layer.rpu_config = copy.deepcopy(config)
        # Its bound and its noise are in units of the input range times a column's largest weight.
        unit = dac_range * layer.weight.flatten(1)[:, :128].abs().amax(1).median().item()
        layer.rpu_config.forward.out_bound, layer.rpu_config.forward.out_noise = adc_range / unit, noise / unit
        layer.train(noise > 0)  # its output noise acts only in training mode
    run = torch.compile(model) if job["compiled"] else model

    def outputs():
        parts = [run(part) for part in job["x"].split(job["chunk"])]
        if job["x"].is_cuda:
            torch.cuda.synchronize()
        return parts

    error = (torch.cat(outputs()) - job["exact"]).norm() / job["exact"].norm()
    print(json.dumps({"seconds": seconds(outputs, budget=2), "error": error.item()}))
