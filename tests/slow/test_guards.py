"""The intrinsics beside unreadable pages, where one byte too far ends the process.

The functions that size their buffers run as Python here, with an allocator that puts a page against each.
"""

import ctypes
import mmap
import sys
from types import FunctionType, SimpleNamespace

import numba
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import crossbar_sim as xs
from crossbar_sim import cellular
from crossbar_sim.cellular import integrators
from crossbar_sim.kernels import cell_row, cells, dac, gates, read, recurrence, telegraph
from crossbar_sim.reading import reader

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")


def callable_from_python(function):
    return numba.njit(lambda *arguments: function(*arguments))


COMPILED = {
    name: callable_from_python(getattr(module, name))
    for module, names in (
        (read, ["_multiply", "long_key"]),
        (dac, ["_interleaved", "_planar"]),
        (telegraph, ["_shifts"]),
        (recurrence, ["_gates"]),
        (cells, ["_work_on_bands", "_exchange"]),
    )
    for name in names
}


class Guards:
    """Allocates arrays that touch an unreadable page: at their end, or else at their start."""

    def __init__(self, at_end):
        self.at_end = at_end

    def empty(self, shape, dtype):
        count, page = int(np.prod(shape)), mmap.PAGESIZE
        size = count * np.dtype(dtype).itemsize
        inside = -(-size // page) * page
        memory = np.frombuffer(mmap.mmap(-1, inside + 2 * page), np.uint8)
        memory[:] = 0xFF  # NaN as a float, so that using what was never written shows too
        for start in 0, page + inside:
            assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + start), page, 0) == 0
        return np.frombuffer(memory, dtype, count, page + (inside - size) * self.at_end).reshape(shape)

    def copy(self, value):
        if isinstance(value, tuple):
            return type(value)(*map(self.copy, value))
        if not isinstance(value, np.ndarray):
            return value
        guarded = self.empty(value.shape, value.dtype)
        guarded[...] = value
        return guarded

    def interpreted(self, kernel, empty=None, **names):
        names |= COMPILED | {"np": SimpleNamespace(**vars(np) | {"empty": empty or self.empty})}
        return FunctionType(kernel.py_func.__code__, kernel.py_func.__globals__ | names)

    def read(self, kernel, *arguments, parallel):
        def shifts(traps, *rest):
            return traps and self.copy(COMPILED["_shifts"](traps, *rest))

        share = self.interpreted(
            read._read_share,
            drive=self.interpreted(dac.drive),
            shifts=shifts,
            own_states=lambda traps: traps and traps.known.copy(),
        )
        guarded = [self.copy(argument) for argument in arguments]
        failed = sum(share(thread, 2, *guarded) for thread in range(2))
        arguments[-1][:] = guarded[-1]
        return failed


PERIPHERY = xs.OutputNoise(0.01), xs.AdcMismatch(offset=0.01), xs.AdcNonlinearity(1.0), xs.Wires(0.1, 0.1)
HARDWARE = {
    "int16": xs.Hardware(tile=(7, 8), effects=[xs.ReadNoise(0.02), *PERIPHERY], bit_serial=True, mapping="offset"),
    "float": xs.Hardware(tile=(7, 8), effects=[xs.Nonlinearity(0.3), xs.Telegraph(0.3, 0.2, filled=3, empty=3)]),
}


@pytest.mark.parametrize(("name", "depthwise"), [("int16", False), ("int16", True), ("float", False)])
@given(st.data(), st.integers(0, 2), st.integers(1, 3), st.integers(1, 20), st.integers(1, 70), st.booleans())
def test_the_read(name, depthwise, data, axes, groups, channels, width, at_end):
    def sizes(low, high):
        return data.draw(st.tuples(*[st.integers(low, high)] * axes))

    groups, channels, width = (1 + width, 1, 1) if depthwise else (groups, channels, width + (groups > 1))
    padding = tuple(zip(sizes(0, 1), sizes(0, 1), strict=True))
    convolution, rng = xs.Convolution(sizes(1, 3), sizes(1, 3), sizes(1, 2), padding, groups), np.random.default_rng(0)
    weights = rng.normal(size=(int(np.prod(convolution.kernel)) * channels, groups * width))
    x = rng.normal(size=(data.draw(st.integers(1, 8)), groups * channels, *sizes(5, 18))).astype(np.float32)
    x = np.moveaxis(x, 1, -1) if data.draw(st.booleans()) else np.moveaxis(x, 1, -1).copy()
    array = xs.Crossbar(weights, HARDWARE[name], calibration=xs.Calibration(3, 20), convolution=convolution)
    wanted = array.copy()(x)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reader, "launch", Guards(at_end).read)
        np.testing.assert_array_equal(array(x), wanted)


@given(st.integers(1, 40), st.integers(1, 40), st.sampled_from([-1.0, "zero-flux", "periodic"]), st.booleans())
def test_the_cell_array(height, width, boundary, at_end):
    guards, rng = Guards(at_end), np.random.default_rng(0)
    template, image = cellular.Template(*rng.normal(0, 0.3, (2, 3, 3)), 0.1), rng.uniform(-1, 1, (height, width))
    # The kernel asks for one vector more than it needs, to align its sheets. These are aligned already.
    share = guards.interpreted(cells._simulate_share, lambda size, dtype: guards.empty(size - cell_row.MARGIN, dtype))
    wanted = cellular.run(template, image, boundary=boundary, duration=5).state
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(integrators, "launch", lambda _, runs, parallel: share(0, 1, 1 + (height >= 32), runs))
        np.testing.assert_array_equal(cellular.run(template, image, boundary=boundary, duration=5).state, wanted)


@given(st.sampled_from(list(enumerate(gates.GATES.values()))), st.integers(1, 3), st.integers(1, 40), st.booleans())
def test_the_gates(numbered, rows, size, at_end):
    (kind, (step, parts, states)), guards = numbered, Guards(at_end)
    (drives, feedback), state = torch.randn(2, rows, parts * size), torch.randn(states, rows, size)
    arrays = [guards.copy(x.numpy()) for x in (drives, feedback, state, state[0])]
    guards.interpreted(recurrence._gate_share)(0, 1, kind, *arrays)
    wanted = torch.stack(step(drives.chunk(parts, 1), feedback.chunk(parts, 1), state))
    np.testing.assert_allclose(arrays[2], wanted, atol=1e-6)
