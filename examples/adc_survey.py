"""Fit the energy, area and conversion time of ADCs to Boris Murmann's survey (github.com/bmurmann/ADC-survey).

    python examples/adc_survey.py ADCsurvey.xlsx

It prints the coefficients of ``crossbar_sim.analysis.adc_fit``, and how far designs scatter about each fit.
"""

import sys

import numpy as np
import pandas as pd

sheets = pd.read_excel(sys.argv[1], sheet_name=["ISSCC", "VLSI"], engine="calamine")
survey = pd.concat(sheets.values(), ignore_index=True)
designs = pd.DataFrame(
    {
        "bits": (survey["SNDR_plot [dB]"] - 1.76) / 6.02,
        "node": 1000 * pd.to_numeric(survey["TECHNOLOGY"], errors="coerce"),  # which leaves out all but CMOS
        "rate": survey["fsnyq [Hz]"],
        "energy": survey["P [W]"] / survey["fsnyq [Hz]"],
        "area": 1e-6 * pd.to_numeric(survey["AREA [mm^2]"], errors="coerce"),
        "time": 1 / survey["fsnyq [Hz]"],
    }
)
# What could serve a column: one Nyquist converter that is not interleaved, of modest resolution and a useful rate.
single = (survey["TYPE"] == "NQ") & ~survey["ARCHITECTURE"].str.contains("TI", na=False)
designs = designs[single & designs["bits"].between(3, 12) & (designs["rate"] >= 1e6) & (designs["node"] <= 180)]

for name in "energy", "area", "time":
    known = designs.dropna(subset=name)
    terms = [np.ones(len(known)), known["bits"] - 8, np.log2(known["node"] / 28)]
    terms = np.column_stack(terms if name == "time" else [*terms, np.log2(known["rate"] / 1e8)])
    (constant, *slopes), (squares,), *_ = np.linalg.lstsq(terms, np.log2(known[name]))
    scatter = 2 ** np.sqrt(squares / len(known))
    print(f"{name}: {2**constant:.3e}, exponents {np.round(slopes, 3)}; {len(known)} designs, scatter x {scatter:.1f}")
