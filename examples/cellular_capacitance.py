"""What a larger capacitor does to the classical templates, which run until they settle.

Usage: python examples/cellular_capacitance.py
"""

import warnings

import numpy as np
import pandas as pd
from skimage import data

from crossbar_sim import cellular

warnings.simplefilter("ignore", cellular.SettlingWarning)
image, rows = data.coins() > 110, []
for name in "edge", "majority", "fill-holes", "shadow", "components":
    operation = cellular.LIBRARY[name]
    exact = operation(image, cell=cellular.Cell.standard()).output
    for nanofarads in 1, 10, 100:
        cell = cellular.Cell(nanofarads * 1e-9)
        result = operation(image, cell=cell)
        rows.append(
            {
                "template": name,
                "C, nF": nanofarads,
                "time": result.time,
                "settled": result.settled,
                "most change of M, %": 100 * np.abs(result.memristance / cell.memristor.initial - 1).max(),
                "unsaturated, %": 100 * np.mean(np.abs(result.output) < 0.99),
                "wrong sign, %": 100 * np.mean((result.output > 0) != (exact > 0)),
            }
        )
print(pd.DataFrame(rows).to_string(index=False, float_format="{:.2f}".format))
