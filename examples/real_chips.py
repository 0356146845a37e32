"""Our cost model beside the published efficiency and speed of two real chips, on one full tile each.

python examples/real_chips.py
"""

import numpy as np

import crossbar_sim as xs

# The preset, its cores, changes to its hardware and to its costs, and the published TOPS/W and TOPS.
POINTS = {
    "NeuRRAM, 1 in, 3 out": ("neurram", 48, {"dac_bits": 2, "adc_bits": 3}, {}, 43.1, 2.12),
    "NeuRRAM, 2 in, 4 out": ("neurram", 48, {"dac_bits": 2, "adc_bits": 4}, {}, 40.3, 1.79),
    "NeuRRAM, 4 in, 6 out (fitted)": ("neurram", 48, {}, {}, 16.0, 0.744),
    "NeuRRAM, 6 in, 8 out": ("neurram", 48, {"dac_bits": 6, "adc_bits": 8}, {}, 8.26, 0.418),
    "NeuRRAM, 8 in, 10 out": ("neurram", 48, {"dac_bits": 8, "adc_bits": 10}, {}, 6.44, 0.264),
    "HERMES, one phase (fitted)": ("hermes", 64, {}, {}, 9.76, 63.1),
    "HERMES, four phases": ("hermes", 64, {}, {"phases": 4}, 2.48, 16.1),
}


def costs(preset, hardware, units):
    """For Gaussian weights that fill a tile, and inputs that are uniform over the DAC's range."""
    rng, chip = np.random.default_rng(0), xs.Hardware.preset(preset, **hardware)
    weights, x = rng.normal(size=chip.tile), rng.uniform(-1, 1, (500, chip.tile[0]))
    array = xs.Crossbar(weights, chip, calibration=xs.Calibration(dac_range=1.0, adc_range=40.0))
    return xs.array_costs(array, x, xs.UnitCosts.preset(preset, **units))


if __name__ == "__main__":
    print(f"{'':30} TOPS/W, published    TOPS, published")
    for name, (preset, cores, hardware, units, efficiency, speed) in POINTS.items():
        found = costs(preset, hardware, units)
        tops = 1e-12 * cores * found.operations / found.latency
        line = f"{name:30} {found.tops_per_watt:6.2f} {efficiency:6.2f}     {tops:7.3f} {speed:7.3f}"
        print(f"{line}    unit costs: {found.unit_costs}")
