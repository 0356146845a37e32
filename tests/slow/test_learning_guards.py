"""The intrinsics of learning by pulses beside unreadable pages, as in ``test_guards``."""

import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import crossbar_sim as xs
from crossbar_sim.learning import PulsedArray
from tests.slow.test_guards import Guards

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")

DEVICES = [
    *map(xs.PulsedDevice.preset, ["ecram", "reram-es", "reram-array-om"]),
    xs.PulsedDevice(xs.PiecewiseStep((1.0, 0.5, 0.1), (0.2, 1.0, 1.0)), step=0.3),
]


def copy_back(guarded, original):
    if isinstance(original, tuple):
        for pair in zip(guarded, original, strict=True):
            copy_back(*pair)
    elif isinstance(original, np.ndarray) and original.flags.writeable:
        original[...] = guarded


@given(
    device=st.sampled_from(DEVICES),
    shape=st.tuples(st.integers(1, 40), st.integers(1, 40)),
    tile=st.tuples(st.integers(1, 20), st.integers(1, 20)),
    bits=st.sampled_from([8, None]),
    at_end=st.booleans(),
)
def test_pulses_and_the_storing_of_changed_weights(device, shape, tile, bits, at_end):
    hardware = xs.Hardware(tile=tile, dac_bits=bits, adc_bits=bits, effects=[xs.ReadNoise(0.01)])

    def run():
        rng = np.random.default_rng(0)
        learning = PulsedArray(np.zeros(shape), device, hardware)
        x, d = rng.normal(size=(5, shape[0])), rng.normal(size=(5, shape[1]))
        rows = learning.update_and_read(x, d, 0.1, rng.integers(shape[0], size=5))
        learning.pulse(rng.integers(-50, 50, shape))
        return rows, learning(x), learning.transposed(d)

    def launch(kernel, *arguments, parallel):
        guarded = [Guards(at_end).copy(argument) for argument in arguments]
        result = kernel(1, *guarded)
        copy_back(tuple(guarded), arguments)
        return result

    wanted = run()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("crossbar_sim.learning.array.launch", launch)
        patch.setattr("crossbar_sim.learning.port.launch", launch)
        np.testing.assert_equal(run(), wanted)
