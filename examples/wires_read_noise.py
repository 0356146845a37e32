"""How far read noise with wires is from a Monte Carlo of the exact circuit.

The simulator perturbs the wired conductances. The circuit perturbs the devices, and is solved again for each read.
Both get the same draws here, so that few are needed.
"""

import numpy as np

import crossbar_sim as xs

SIGMA, DRAWS = 0.02, 60
rng = np.random.default_rng(0)
hardware = xs.Hardware.ideal(device=xs.GenericDevice())
pair = np.stack(xs.Crossbar(rng.uniform(-1, 1, (128, 128)), hardware).conductances)
volts = {"positive": rng.uniform(0, 0.3, (32, 128)), "signed": rng.uniform(-0.3, 0.3, (32, 128))}
factors = rng.normal(1, SIGMA, (DRAWS, *pair.shape))

print("Simulated noise over the circuit's, as RMS over all outputs (and at the worst output)")
for wires in xs.Wires(0.2, 0.2), xs.Wires(1, 1), xs.Wires(1.8, 1.8), xs.Wires(0, 0, sense=150), xs.Wires(10, 10):
    line = f"{wires}, load {wires.loading(hardware):.2f}:"
    both = factors * wires.transfer(pair), wires.transfer(factors * pair)
    for name, v in volts.items():
        simulated, circuit = ((v @ (reads[:, 0] - reads[:, 1])).var(axis=0) for reads in both)
        overall, worst = np.sqrt(simulated.sum() / circuit.sum()), np.sqrt((simulated / circuit).max())
        line += f"  {name} inputs {overall:.2f} ({worst:.2f})"
    print(line)
