"""One seed gives the same bits on every processor, thread count and process."""

import multiprocessing
import platform
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from numba.core.codegen import get_host_cpu_features

import crossbar_sim as xs

JOB = """
import hashlib, numpy as np, crossbar_sim as xs
rng, digest = np.random.default_rng(0), hashlib.sha256()
weights, x = rng.normal(size=(301, 117)), rng.normal(size=(203, 301))
effects = [xs.Variation(0.05), xs.StuckAt(0.01, 0.01), xs.ReadNoise(0.02)]
for bits in 8, None:
    hardware = xs.Hardware(dac_bits=bits, adc_bits=bits, effects=effects)
    array = xs.Crossbar(weights, hardware, calibration=xs.Calibration(3, 40), seed=5)
    digest.update(array(x).tobytes() + array(x[0]).tobytes())
    narrow = xs.Crossbar(weights[:, :3], hardware, calibration=xs.Calibration(3, 40), seed=5)
    digest.update(narrow(x).tobytes())
print(digest.hexdigest())
"""
AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma"}
WIDE = "from crossbar_sim.kernels import target; target.LANES, target.VECTORS = 16, 4\n"


@pytest.fixture
def here(capsys):
    exec(JOB, {})
    return capsys.readouterr().out


@pytest.mark.parametrize("threads", ["1", "3"])
def test_thread_counts(threads, here, python):
    assert python(JOB, NUMBA_NUM_THREADS=threads) == here


def test_a_generic_processor(here, python):
    assert python(JOB, NUMBA_CPU_NAME="generic") == here


def test_the_other_x86_block_shape(here, python, tmp_path):
    """AVX2 on a processor with AVX-512; and on one without, AVX-512's block, which LLVM splits to fit."""
    features = get_host_cpu_features().split(",")
    if platform.machine() not in ("x86_64", "AMD64") or "+avx2" not in features:
        pytest.skip("needs AVX2")
    assert python(JOB if "+avx512bw" in features else WIDE + JOB, NUMBA_CACHE_DIR=str(tmp_path), **AVX2) == here


@pytest.fixture
def job(rng):
    x = rng.normal(size=(400, 300))
    array = xs.Crossbar(rng.normal(size=(300, 200)), xs.Hardware(effects=[xs.Variation(0.1)]), calibration=x)
    return array, x, array(x)


def test_python_threads_at_once(job):
    array, x, y = job
    with ThreadPoolExecutor(4) as pool:
        assert all(np.array_equal(found, y) for found in pool.map(array, [x] * 40))
    assert array.reads == 41 * len(x)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("method", sorted({"fork", "spawn"} & set(multiprocessing.get_all_start_methods())))
def test_a_process_pool(method, job):
    array, x, y = job
    with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
        np.testing.assert_array_equal(pool.submit(array, x).result(timeout=120), y)
    np.testing.assert_array_equal(array(x), y)
