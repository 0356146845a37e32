"""Reading a crossbar on a GPU. Programming and calibration stay on the CPU; this copies their result over once."""

import math
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from crossbar_sim.kernels import gpu as kernels
from crossbar_sim.kernels import layout
from crossbar_sim.reading.reader import Reader, Reads

UNCHANGED_TABLES = (
    "scales",
    "sigmas",
    "cancelling",
    "output_sigmas",
    "adc_offsets",
    "inl",
    "code_weights",
    "sum_weights",
    "gains",
    "offsets",
)


class GpuReader:
    """A ``Reader`` whose tables, inputs and outputs are on ``device``."""

    def __init__(self, reader: Reader, device: torch.device) -> None:
        packed, dac, self.device = reader.packed, reader.dac, device

        def dense(flat: NDArray) -> NDArray:
            return layout.unpack(flat, reader.rows, packed.vectors, reader.outputs)

        weights = dense(packed.weights)
        integer = weights.dtype == np.int16
        low = weights.astype(np.int8) if integer else None
        high = weights if low is None else ((weights - low) >> 8).astype(np.int8)
        variances = None
        if len(packed.variances):
            variances = dense(packed.variances).astype(np.float16 if integer else np.float32)
        row_weights = packed.row_weights
        if row_weights is not None:  # one lane of it, in the order of the rows
            row_weights = row_weights.reshape(len(reader.rows), -1, reader.rows.shape[1])[:, 0][reader.rows >= 0]
        tables = {"high": high, "low": low, "variances": variances, "row_weights": row_weights}
        tables |= {name: getattr(packed, name) for name in UNCHANGED_TABLES}
        self.tables = {name: None if table is None else self._send(table) for name, table in tables.items()}
        self.rows = weights.shape[-1]
        self.inl_middle = 0 if packed.inl is None else len(packed.inl) // 2
        self.code_type = (torch.int8 if dac.top < 128 else torch.int16) if integer else torch.float32
        self.dac_scales = self._send(packed.dac_scales)
        self.dac_shifts = self._send(packed.dac_shifts)
        self.offsets = self._send(reader.offsets)
        self.curve = None if dac.curve is None else self._send(dac.curve)
        self._places: tuple[tuple[int, ...], Tensor, Tensor | None] | None = None

    def _send(self, array: NDArray) -> Tensor:
        return torch.tensor(array, device=self.device)

    def _codes(self, reader: Reader, x: Tensor, reads: Reads) -> Tensor:
        drive = x.contiguous()
        codes = torch.empty_like(drive, dtype=self.code_type)
        excess = drive.new_zeros(1)
        settings = self.dac_scales, self.dac_shifts, drive.numel(), reader.channels, float(reader.dac.top)
        kernels.convert[(-(-drive.numel() // 2048),)](drive, codes, excess, *settings, 2048, enable_fp_fusion=False)
        if reader.is_suspicious(excess.item(), x.numel()):
            reader.check_input(x.numpy(force=True), reads)
        margins = [side for pair in reversed(reader.convolution.padding) for side in pair]
        return torch.nn.functional.pad(codes, [0, 0, *margins]).contiguous() if any(margins) else codes

    def _gather(self, reader: Reader, size: tuple[int, ...]) -> tuple[Tensor, Tensor | None]:
        found = self._places
        if found is None or found[0] != size:
            gather, (step, place) = reader.gather(size)[0], np.nonzero(reader.rows >= 0)
            places = gather.steps[step] + place
            in_order = np.array_equal(places, np.arange(len(places)))
            self._places = found = size, self._send(gather.patches), None if in_order else self._send(places)
        return found[1:]

    def __call__(self, reader: Reader, x: Tensor, reads: Reads) -> Tensor:
        """``reader(x, reads)`` for a float32 tensor."""
        convolution, packed, columns = reader.convolution, reader.packed, reader.outputs
        batch, size = convolution.split(tuple(x.shape), reader.channels)
        gather, output = reader.gather(size)
        sizes = None
        if reader.scales_vectors and x.numel():
            levels = x * self.dac_scales[: reader.channels]
            sizes = levels.abs().amax(tuple(range(len(batch), x.ndim)), keepdim=True) / reader.dac.top
            x = x / torch.where((sizes > 0) & sizes.isfinite(), sizes, 1)
        out = x.new_empty(math.prod(batch) * len(gather.patches), columns)
        if len(out):
            width = columns // convolution.groups
            channels, samples = reader.channels // convolution.groups, len(out)
            shape = blocks(samples, width, reader.tile_rows, self.code_type == torch.float32)
            kernels.read[(-(-samples // shape["M"]) * -(-width // shape["N"]) * convolution.groups,)](
                self._codes(reader, x, reads),
                *self._gather(reader, size),
                self.curve,
                **self.tables,
                order=self._send(reads.order) if reader.noisy and len(reads.order) else None,
                out=out,
                samples=samples,
                patch_count=len(gather.patches),
                pitch=gather.pitch,
                rows=self.rows,
                columns=columns,
                width=width,
                channels=channels,
                passes=len(packed.passes),
                table_pitch=len(packed.gains),
                top=packed.adc_top,
                inl_middle=self.inl_middle,
                entries_per_code=self.inl_middle / max(packed.adc_top, 1),
                dac_top=reader.dac.top,
                seed=reads.seed,
                reads=reads.first,
                TILE=reader.tile_rows,
                BITS=packed.serial_bits,
                RUN=math.gcd(channels, reader.tile_rows, 16),
                enable_fp_fusion=False,
                **shape,
            )
        y = out.view(*batch, *output, columns).detach()  # not a view to autograd, which would forbid changing it
        return y if sizes is None else y.mul_(sizes).add_(self.offsets)


def blocks(samples: int, width: int, tile_rows: int, in_float: bool) -> dict[str, Any]:
    """The block of a launch. It follows from the shape by rule, so that no shape costs an autotune."""

    def fit(size: int, least: int, most: int) -> int:
        return max(least, min(most, 1 << (size - 1).bit_length()))

    m, n = 16 if samples <= 64 else 128, fit(width, 16, 16 if samples <= 64 else 64)
    return {"M": m, "N": n, "K": fit(tile_rows, 32, 32 if in_float else 128), "num_warps": 8 if m * n > 4096 else 4}


_copies: WeakKeyDictionary[Reader, dict[torch.device, GpuReader]] = WeakKeyDictionary()


def read(reader: Reader, x: Tensor, reads: Reads) -> Tensor:
    """``reader(x, reads)`` on the device that ``x`` is on."""
    copies = _copies.setdefault(reader, {})
    if x.device not in copies:
        copies[x.device] = GpuReader(reader, x.device)
    with torch.cuda.device_of(x):
        return copies[x.device](reader, x, reads)
