"""The typical ADC of Boris Murmann's survey (revision of 2025-06-09), as ``examples/adc_survey.py`` fits it."""

from typing import NamedTuple


class PowerLaw(NamedTuple):
    """A figure for 8 effective bits at 28 nm and 100 million samples a second, and how it grows from there."""

    typical: float
    doublings_per_bit: float
    node_exponent: float
    rate_exponent: float = 0.0

    def __call__(self, bits: int, node: float, rate: float = 1e8) -> float:
        growth = 2 ** (self.doublings_per_bit * (bits - 8))
        return self.typical * growth * (node / 28e-9) ** self.node_exponent * (rate / 1e8) ** self.rate_exponent


ENERGY = PowerLaw(7.615e-12, 0.650, 1.769, 0.057)  # J for one conversion
AREA = PowerLaw(1.769e-8, 0.548, 1.832, 0.180)  # m^2
TIME = PowerLaw(2.373e-9, 0.701, 0.853)  # s for one conversion
