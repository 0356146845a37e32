"""How far read noise with wires is from a Monte Carlo of the exact circuit, which is solved again for each read."""

import numpy as np

import crossbar_sim as xs

SIGMA, SOLVES, READS = 0.02, 150, 1000
rng = np.random.default_rng(0)
hardware = xs.Hardware.ideal(device=xs.GenericDevice(), scaling="matrix")
pair = np.stack(xs.Crossbar(rng.uniform(-1, 1, (128, 128)), hardware).conductances)
volts = {"positive": rng.uniform(0, 0.3, (32, 128)), "signed": rng.uniform(-0.3, 0.3, (32, 128))}
factors = rng.normal(1, SIGMA, (SOLVES, *pair.shape))

print("Simulated noise over the circuit's, as RMS over all outputs (and over the 16 columns farthest from the drivers)")
for wires in xs.Wires(0.2, 0.2), xs.Wires(1, 1), xs.Wires(1.8, 1.8), xs.Wires(0, 0, sense=150), xs.Wires(10, 10):
    line = f"{wires}, load {wires.loading(hardware):.2f}:"
    array = xs.Crossbar.from_conductances(*pair, hardware=hardware.replace(effects=[wires, xs.ReadNoise(SIGMA)]))
    solved = wires.transfer(factors * pair)
    for name, v in volts.items():
        simulated = array(np.tile(v, (READS, 1, 1))).var(axis=0)
        circuit = (v @ (solved[:, 0] - solved[:, 1])).var(axis=0, ddof=1)
        overall, far = (np.sqrt(simulated[:, first:].sum() / circuit[:, first:].sum()) for first in (0, -16))
        line += f"  {name} inputs {overall:.2f} ({far:.2f})"
    print(line)
