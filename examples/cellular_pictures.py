"""The shipped cellular networks on scikit-image's sample pictures. Writes the figure in docs/cellular.md.

Usage: python examples/cellular_pictures.py OUT.png
"""

import sys

from skimage import data

import crossbar_sim as xs
from crossbar_sim import cellular
from crossbar_sim.cellular.plots import panels

edges = cellular.Network.shipped("edges")
segment = cellular.Network.shipped("segment")
chip = xs.Hardware(adc_bits=6, effects=[xs.Variation(0.1), xs.ReadNoise(0.01)])
photographs = data.camera(), data.astronaut()
objects = data.cell()[225:525, 250:550], data.coins()[:, 81:]

rows = [
    {
        "Photograph": photograph,
        "edges": edges(photograph),
        "edges, on noisy 6-bit pairs": edges(photograph, hardware=chip),
        "Objects": things,
        "segment": segment(things),
        "segment --all": segment.with_processing(largest=False)(things),
    }
    for photograph, things in zip(photographs, objects, strict=True)
]
panels(rows).savefig(sys.argv[1] if len(sys.argv) > 1 else "cellular-pictures.png", dpi=130)
