"""Predict the currents that were measured on a real 25 x 25 RRAM array, NIST's Daffodil (Yousuf et al. 2024).

    python examples/daffodil.py PRODUCTS.npz

The file holds ``volts`` (vectors, rows), ``siemens`` (rows, columns) and ``measured_amperes`` (vectors, columns). Wires
and each column's gain and offset are fitted on the even vectors, and the odd ones are predicted.
"""

import sys

import numpy as np
from scipy import optimize

import crossbar_sim as xs

# Ohms in a row segment, a column segment, a driver and a sense amplifier. The last trades off against the columns'
# gains, so all are held to what such a board could have.
START, MOST = [1.0, 1.0, 10.0, 10.0], [10.0, 10.0, 100.0, 100.0]

data = np.load(sys.argv[1])
volts, amperes = data["volts"], data["measured_amperes"]
fitted, predicted = slice(0, None, 2), slice(1, None, 2)
ideal = xs.Crossbar.from_conductances(data["siemens"])


def with_column_errors(ohms):
    row, column, driver, sense = ohms
    array = ideal.reprogram(xs.Hardware.ideal(effects=[xs.Wires(row, column, driver=driver, sense=sense)]))
    lines = [np.polyfit(*column, 1) for column in zip(array(volts[fitted]).T, amperes[fitted].T, strict=True)]
    return array.corrected(*np.transpose(lines))


def errors(array, vectors):
    """In units of the ideal currents' root mean square."""
    return (array(volts[vectors]) - amperes[vectors]).ravel() / np.sqrt(np.mean(ideal(volts[vectors]) ** 2))


best = optimize.least_squares(
    lambda ohms: errors(with_column_errors(ohms), fitted), START, bounds=(0, MOST), diff_step=0.05
)
arrays = {"ideal product": ideal, "column errors": with_column_errors([0] * 4), "and wires": with_column_errors(best.x)}
for name, array in arrays.items():
    print(f"{name:14} {100 * np.sqrt(np.mean(errors(array, predicted) ** 2)):.2f}%")
print("row, column, driver and sense:", best.x.round(1), "ohms")
