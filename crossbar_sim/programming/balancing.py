"""The balanced mapping: a range for each input channel, a scale for each column of each tile, and each tile's ADC.

Errors come from three places. The DAC rounds each input by a share of its range. The ADC rounds each sum likewise. And
part of a device's error does not shrink with its conductance, so it costs in proportion to the column's scale. Each
choice below trades two of these, by the expected square of the output's error.
"""

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.effects import OutputNoise
from crossbar_sim.hardware import Hardware
from crossbar_sim.kernels import scales as kernel
from crossbar_sim.programming import mapping
from crossbar_sim.programming.calibration import Calibration
from crossbar_sim.programming.product import Product
from crossbar_sim.programming.profile import Profile
from crossbar_sim.programming.scales import Scales
from crossbar_sim.reading.converters import Adc, Dac, top_code
from crossbar_sim.reading.convolution import Convolution

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]

USUAL_NOISE = 0.01  # of the conductance range, for designs whose currents must be calibrated under one fixed balance
CREST = 3.0  # the largest weight of a tile's column is about this many times their RMS
FLOOR = 0.9  # no range is less than this quantile of its tile's: a quiet channel may only not have fired yet
QUIET_TILE = 0.5  # nor less than this share of that in the median tile, as whole heads of attention can be quiet
QUIET_ROW = 0.1  # of the mean row's power, which each is taken to have beyond its own
CLIPPING_NOISE = 0.005  # with less, clipping weights gains nothing
SPARE_SHARE = 0.03  # of the devices' squared error, which a converter's rounding may grow to in return for headroom
LEFT_BY_FEEDBACK = 0.3  # of the devices' error, in a typical layer
SAMPLES_PER_RANK = 8  # in ``_when_on``
CANDIDATES = 12  # ADC ranges that are tried for each tile
COMMON_SHARE = 0.8  # of a row's mean square that must be in its mean, for that to be applied digitally
COMMON_COLUMNS = 64  # at least
COMMON_ROWS = 1 / 16  # at most: the digital part must stay a small one


def dac_top(hardware: Hardware) -> int:
    """An ideal DAC is balanced as a very fine one."""
    return top_code(hardware.dac_bits or 16)


def follows_noise(hardware: Hardware) -> bool:
    """Whether a tile's currents are plain sums of products, so that one calibration suits any balance."""
    one_pair = hardware.mapping == "differential" and hardware.subtraction == "analog" and hardware.slices == 1
    return one_pair and not hardware.bit_serial and hardware.input_scaling == "fixed"


def scaled(product: Product, hardware: Hardware, calibration: Calibration, noise: float) -> tuple[Floats, Scales]:
    """The weights as fractions of the conductance range, and the scales that lead back from those.

    A fraction beyond 1 is of a weight that the devices clip. ``noise`` is the error of a pair of devices that does not
    shrink with its weight, as a share of the range.
    """
    profile = calibration.profile
    noise = noise if follows_noise(hardware) else USUAL_NOISE
    gains = common = None
    if profile:
        _check_fit(profile, product, hardware)
        if profile.common_rows is not None:
            common = product.weights.mean(axis=1) * profile.common_rows
    analog = _analog_weights(product, common)
    if profile:
        ranges = _input_ranges(analog, product, hardware, profile, noise)
        if common is not None:  # a wide range would suit what is left of such a row, but not its digital part
            ranges = np.where(common != 0, np.minimum(ranges, profile.input_peak), ranges)
        gains = (profile.input_peak / ranges).astype(np.float32)
    dac = mapping.dac_of(hardware, calibration, gains)
    weights = _undoing_gains(analog, product, dac)
    tiles = [slice(first, first + hardware.tile[0]) for first in range(0, len(weights), hardware.tile[0])]
    if profile and follows_noise(hardware) and noise > CLIPPING_NOISE:
        scales = _least_error_scales(weights, tiles, product, profile, dac, noise)
    else:
        scales = np.array([np.abs(weights[rows]).max(axis=0) for rows in tiles], np.float64)

    limits = fixed_limits(hardware, dac, scales.shape)
    if profile and profile.sum_ranges is not None and hardware.adc_bits:
        sums = profile.sum_ranges * np.array(calibration.adc_ranges(hardware.slices))[:, None, None]
        if limits is None:
            felt = noise * LEFT_BY_FEEDBACK if hardware.error_feedback else noise
            scales, limits = _adc_ranges(sums, scales, product, hardware, profile, dac, felt)
        elif follows_noise(hardware):  # a loud column is scaled down to fit
            scales = np.maximum(scales, (sums / limits)[0])
    result = Scales(dac, adcs_of(hardware, limits), np.ones(0, np.float32), common=common).with_weights(scales)
    return result.divide(weights, hardware.tile[0]), result


def _least_error_scales(
    weights: Floats, tiles: list[slice], product: Product, profile: Profile, dac: Dac, noise: float
) -> Doubles:
    """On noisy devices it pays to clip a column's few largest weights, so that all the others use more of the range."""
    assert dac.gains is not None
    deviations = np.maximum(profile.input_deviations * dac.gains / profile.input_peak, 1e-6, dtype=np.float64)
    powers = product.convolution.by_row(deviations**2).mean(axis=0)
    scales = []
    for rows in tiles:
        shares = powers[rows] + QUIET_ROW * powers[rows].mean()
        tile = np.require(weights[rows], np.float32, ["C", "W"])
        scales.append(kernel.least_error(tile, (shares / shares.sum()).astype(np.float32), noise))
    return np.array(scales, np.float64)


def fixed_limits(hardware: Hardware, dac: Dac, by_tile: tuple[int, ...]) -> Doubles | None:
    """The ranges that ``adc_bound`` gives the ADCs, or None if it gives none."""
    if not (hardware.adc_bits and hardware.adc_bound):
        return None
    return np.full((hardware.slices, *by_tile), hardware.adc_bound * dac.limit)


def _fixed_error(hardware: Hardware) -> float:
    """The variance that each conversion adds whatever its inputs, in units of a full input times a full weight."""
    if not follows_noise(hardware):
        return 0.0
    noise = sum(effect.sigma**2 for effect in hardware.effects if isinstance(effect, OutputNoise))
    step = hardware.adc_bound / top_code(hardware.adc_bits) if hardware.adc_bound and hardware.adc_bits else 0
    return noise + step**2 / 12


def adcs_of(hardware: Hardware, limits: NDArray | None) -> list[Adc]:
    """The ADCs of each slice, for ``limits`` of shape (slices, rows of tiles, outputs)."""
    if limits is None:
        return [Adc()] * hardware.slices
    return [Adc(top=top_code(hardware.adc_bits), limit=limit.astype(np.float32)) for limit in limits]


def common_rows(product: Product, hardware: Hardware) -> NDArray[np.bool_]:
    """The few rows of a wide matrix that give all columns nearly the same weight, as in a language model's head.

    Such a row adds one large number to every output, and its devices' errors in proportion. One digital product gives
    that number, and the devices hold only what differs between the columns.
    """
    inputs, outputs = product.shape
    rows = np.zeros(inputs, bool)
    if outputs >= COMMON_COLUMNS and product.convolution == Convolution() and hardware.mapping == "differential":
        weights = product.weights
        mean_square = np.einsum("rc,rc->r", weights, weights, dtype=np.float64) / outputs
        rows = np.square(weights.mean(axis=1, dtype=np.float64)) > COMMON_SHARE * mean_square
    return rows & (rows.mean() <= COMMON_ROWS)


def _analog_weights(product: Product, common: Floats | None) -> Floats:
    return product.weights if common is None else product.weights - common[:, None]


def _undoing_gains(weights: Floats, product: Product, dac: Dac) -> Floats:
    return weights if dac.gains is None else product.convolution.scale_inputs(weights, np.reciprocal(dac.gains))


def fractions(product: Product, scales: Scales, tile_rows: int) -> Floats:
    """What ``scaled`` gave with these scales."""
    return scales.divide(_undoing_gains(_analog_weights(product, scales.common), product, scales.dac), tile_rows)


def _check_fit(profile: Profile, product: Product, hardware: Hardware) -> None:
    inputs, outputs = product.shape
    wanted = {
        "input_ranges": (product.channels,),
        "input_centres": (product.channels,),
        "input_deviations": (product.channels,),
        "mean_patch": (product.convolution.groups, inputs),
        "common_rows": (inputs,),
        "sum_ranges": (hardware.slices, -(-inputs // hardware.tile[0]), outputs),
    }
    for name, array in profile.arrays().items():
        if array.shape != wanted.get(name, array.shape):
            raise ValueError(
                f"the calibration is of another array or tile: its {name} are {array.shape}, not {wanted[name]}"
            )


def _in_blocks(values: NDArray, runs: int, size: int, fill: float) -> NDArray:
    """The last axis as (runs, blocks, ``size``), with each run's last block filled up."""
    by_run = values.reshape(*values.shape[:-1], runs, -1)
    size = min(size, by_run.shape[-1])
    padding = [(0, 0)] * (by_run.ndim - 1) + [(0, -by_run.shape[-1] % size)]
    return np.pad(by_run, padding, constant_values=fill).reshape(*by_run.shape[:-1], -1, size)


def _from_blocks(blocks: NDArray, length: int) -> NDArray:
    """The inverse of ``_in_blocks``."""
    runs = blocks.shape[-3]
    return blocks.reshape(*blocks.shape[:-2], -1)[..., : length // runs].reshape(*blocks.shape[:-3], length)


def _upper_quantile(blocks: Doubles) -> Doubles:
    """The ``FLOOR`` quantile of each block's positive entries, or 0 if it has none."""
    ordered = np.sort(blocks, axis=-1)
    positive = np.count_nonzero(blocks > 0, axis=-1, keepdims=True)
    below_top = np.rint((1 - FLOOR) * np.maximum(positive - 1, 0)).astype(int)
    return np.take_along_axis(ordered, blocks.shape[-1] - 1 - below_top, axis=-1)


def _spare(noise_over_rounding: Doubles) -> Doubles:
    """How much wider a converter's range can be for next to nothing. Later inputs may be larger than any so far."""
    return np.sqrt(SPARE_SHARE * noise_over_rounding).clip(1, 4)


def weight_sizes(matrix: Floats, product: Product) -> Doubles:
    """The norm of each input channel's weights, as a share of the largest."""
    groups = product.convolution.groups
    weights = matrix.reshape(-1, product.channels // groups, groups, product.shape[1] // groups)
    sizes = np.sqrt(np.einsum("tcgw,tcgw->gc", weights, weights, dtype=np.float64)).ravel()
    return np.maximum(sizes / (sizes.max() or 1), 1e-12)


def _input_ranges(matrix: Floats, product: Product, hardware: Hardware, profile: Profile, noise: float) -> Doubles:
    """The input that each channel's DAC takes as full scale.

    A channel's *level* is its range times the size of its weights. A high level costs DAC error, and raises the scale
    of the columns. A low one leaves its conductances small beside the devices' error, which costs as much as the input
    varies. Within the channels that share a tile, the sum is least where each level goes as the root of the input's
    deviation times its weights, unless that would clip.
    """
    groups, channels = product.convolution.groups, product.channels
    peak = float(profile.input_peak)
    sizes = weight_sizes(matrix, product)

    def blocks(values: NDArray) -> Doubles:
        return _in_blocks(values * sizes, groups, hardware.tile[0], fill=0)

    unclipped = blocks(profile.input_ranges / peak)
    floor = _upper_quantile(unclipped)
    floor = np.where(floor > 0, np.maximum(floor, np.median(floor, axis=-2, keepdims=True) * QUIET_TILE), 0)
    most = blocks(np.ones(channels))
    floor = np.where(floor > 0, floor, most)  # a tile that calibration left dark gets the range of the whole array
    floor = np.minimum(np.where(unclipped < floor / 2, 1.5 * floor, floor), most)
    unclipped = np.maximum(unclipped, floor)
    # The very next sample may be as loud as that, in any channel.
    variances = blocks(profile.input_deviations / peak) ** 2 + floor**2 / (float(profile.samples) + 1) / 2

    per_row = CREST**2 / np.count_nonzero(most, axis=-1, keepdims=True)
    rounding = 1 / (12 * dac_top(hardware) ** 2) + _fixed_error(hardware) * per_row  # both grow with the levels
    spread = noise**2 * per_row
    levels = unclipped
    for _ in range(8):
        exposure = np.sum(variances / np.where(levels > 0, levels, 1) ** 2, axis=-1, keepdims=True)
        power = np.sum(levels**2, axis=-1, keepdims=True)
        levels = np.maximum(unclipped, (variances * spread * power / (rounding + spread * exposure)) ** 0.25)
    levels = levels * _spare(spread * exposure / rounding)
    return _from_blocks(levels, channels) / sizes * peak


def _when_on(needs: Doubles, samples: float) -> Doubles:
    """What any column may need in its row of tiles, if the samples were too few to have turned each one on.

    A classifier's winning score is far above the others, but most classes won for none of the samples. Those that did
    are the loudest few, and show what the others will need.
    """
    by_row = needs.reshape(*needs.shape[:-2], 1, -1)
    rank = int(samples) // SAMPLES_PER_RANK
    if rank >= by_row.shape[-1]:
        return np.zeros(())
    return -np.partition(-by_row, rank, axis=-1)[..., rank, None]


def _adc_ranges(
    sums: Doubles, scales: Doubles, product: Product, hardware: Hardware, profile: Profile, dac: Dac, noise: float
) -> tuple[Doubles, Doubles]:
    """The columns' scales, and the range of their tiles' ADCs in units of input times conductance range.

    ``sums`` is the range that each column needs, (slices, rows of tiles, outputs). A loud column may be scaled down to
    fit a narrower range. That costs it device error, and spares all the others rounding.
    """
    groups, outputs = product.convolution.groups, product.shape[1]
    needs = _in_blocks(sums / np.where(scales > 0, scales, np.inf), groups, hardware.tile[1], fill=0)
    live = _in_blocks(scales, groups, hardware.tile[1], fill=0) > 0
    # One full input on one full weight may always come, unless the range of the whole array is less than that.
    largest = _in_blocks(scales, groups, hardware.tile[1], fill=0).max(axis=-1, keepdims=True)
    whole = sums.max(axis=(1, 2)).reshape(-1, 1, 1, 1, 1) / np.where(largest > 0, largest, np.inf)
    least = np.maximum(np.minimum(float(profile.input_peak), whole), _when_on(needs, float(profile.samples)))
    widest = np.maximum(needs.max(axis=-1, keepdims=True), least)
    widest = np.where(needs.any(axis=-1, keepdims=True), widest, np.maximum(whole, least))
    limits = widest = np.where(widest > 0, widest, float(profile.input_peak))

    if follows_noise(hardware):
        narrowest = np.where(needs.any(axis=-1, keepdims=True), np.maximum(_upper_quantile(needs), least), widest)
        assert dac.gains is not None
        rows = product.convolution.by_row(np.square(profile.input_deviations * dac.gains, dtype=np.float64))
        drive = np.add.reduceat(rows, np.arange(0, rows.shape[1], hardware.tile[0]), axis=1).T[:, :, None, None]
        best = np.full(widest.shape, np.inf)
        for step in np.linspace(0, 1, CANDIDATES):
            limit = widest * (narrowest / widest) ** step
            growth = np.sum(np.maximum(needs / limit, 1) ** 2 * live, axis=-1, keepdims=True)
            cost = growth * ((limit / top_code(hardware.adc_bits)) ** 2 / 12 + noise**2 * drive)
            limits = np.where(cost < best, limit, limits)
            best = np.minimum(cost, best)
        scales = scales * _from_blocks(np.maximum(needs / limits, 1), outputs)[0]
        limits = limits * _spare(12 * drive * (noise * top_code(hardware.adc_bits) / limits) ** 2)
    return scales, _from_blocks(np.broadcast_to(limits, needs.shape), outputs)
