"""The shipped cellular networks on scikit-image's sample pictures. Writes the figure in docs/cellular.md.

Usage: python examples/cellular_pictures.py OUT.png
"""

import sys

from skimage import data

import crossbar_sim as xs
from crossbar_sim import cellular
from crossbar_sim.cellular.plots import panels
from crossbar_sim.cellular.processing import grey

edges, segment = cellular.Network.shipped("edges"), cellular.Network.shipped("segment")
chip = xs.Hardware(adc_bits=6, effects=[xs.Variation(0.1), xs.ReadNoise(0.01)])
photographs = data.camera(), data.astronaut()
objects = data.cell()[275:475, 330:530], data.coins()[150:240, 300:384]

rows = [
    {
        "Photograph": grey(photograph),
        "edges": edges(photograph),
        "edges, on noisy 6-bit pairs": edges(photograph, hardware=chip),
        "Object": grey(thing),
        "segment": segment(thing),
    }
    for photograph, thing in zip(photographs, objects, strict=True)
]
panels(rows).savefig(sys.argv[1] if len(sys.argv) > 1 else "cellular-pictures.png", dpi=130)
