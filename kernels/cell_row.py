"""One row of the cell array, generated as portable LLVM vector code.

A *sheet* is (rows, PLANES, pitch). A row of a plane holds its cells from column ``MARGIN`` on, with a boundary cell on
each side. Lanes past the last cell are computed too, and never used.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from crossbar_sim.kernels.lanes import F32, I32, I64, Lanes
from crossbar_sim.kernels.target import LANES

MARGIN = LANES

# Planes. Outputs alternate between the first two. FLUX is in units that make (M / M(0))^2 = 1 + flux.
STATE, FLUX, DRIVE, PLANES = 2, 3, 4, 5

# Places in the constants of a run, which start with the template: A, B and the bias.
CONTROL, BIAS, STEP, FLUX_STEP, FLUX_LOW, FLUX_HIGH, TOLERANCE, CONSTANTS = 9, 18, 19, 20, 21, 22, 23, 24

# What to do with a row.
FEED, ADVANCE, CHECK = 0, 1, 2


class _Row:
    """Emits the loop over one row."""

    def __init__(self, builder: Any, sheet: Any, constants: Any, rows: list[Any], plane: Any, width: Any) -> None:
        self.b, self.sheet, self.rows, self.plane, self.width = builder, sheet, rows, plane, width
        self.pitch = builder.extract_value(sheet.shape, 2)
        self.constants = [
            Lanes.load(builder, builder.gep(constants.data, [I64(i)]), F32, 0).spread(LANES) for i in range(CONSTANTS)
        ]
        self.one = Lanes(builder, F32(1)).spread(LANES)

    def at(self, row: Any, plane: Any, column: Any, shift: int = 0) -> Any:
        b = self.b
        line = b.add(b.mul(row, I64(PLANES)), I64(plane) if isinstance(plane, int) else plane)
        return b.gep(b.gep(self.sheet.data, [b.mul(line, self.pitch)]), [b.add(column, I64(MARGIN + shift))])

    def load(self, *place: Any) -> Lanes:
        return Lanes.load(self.b, self.at(*place), F32, LANES)

    def saturate(self, x: Lanes) -> Lanes:
        return x.clip(self.one * -1.0, self.one)

    def correlate(self, total: Lanes, first: int, column: Any) -> Lanes:
        """One sum for each row: in a single chain, each of the nine products would wait for the one before."""
        sums = []
        for number, row in enumerate(self.rows):
            left, middle, right = (self.load(row, self.plane, column, shift) for shift in (-1, 0, 1))
            weights = self.constants[first + 3 * number :]
            start = total.add_products(middle, weights[1]) if number == 0 else middle * weights[1]
            sums.append(start.add_products(left, weights[0]).add_products(right, weights[2]))
        return sums[0] + sums[1] + sums[2]

    def feed(self, column: Any) -> None:
        self.correlate(self.constants[BIAS], CONTROL, column).store(self.at(self.rows[1], DRIVE, column))

    def advance(self, column: Any) -> Lanes:
        """Step a vector of cells. Returns how far each output was from where its present drive would leave it."""
        b, row, constants = self.b, self.rows[1], self.constants
        x, flux, step = self.load(row, STATE, column), self.load(row, FLUX, column), constants[STEP]
        memristance = (flux + 1.0).call("sqrt")
        kept = Lanes(b, b.fdiv(memristance.value, (memristance + step).value))  # the leak is stiff, so it is implicit
        drive = self.correlate(self.load(row, DRIVE, column), 0, column)
        new = x.add_products(drive, step) * kept
        flux = flux.add_products(x, constants[FLUX_STEP]).clip(constants[FLUX_LOW], constants[FLUX_HIGH])
        new.store(self.at(row, STATE, column))
        flux.store(self.at(row, FLUX, column))
        self.saturate(new).store(self.at(row, b.xor(self.plane, I64(1)), column))
        return (self.saturate(memristance * drive) - self.saturate(x)).call("fabs")

    def emit(self, action: int) -> Any:
        b, integers = self.b, ir.VectorType(I32, LANES)
        moving = cgutils.alloca_once_value(b, integers(None))
        with cgutils.for_range_slice(b, I64(0), self.width, I64(LANES)) as (column, _):
            if action == FEED:
                self.feed(column)
            else:
                distance = self.advance(column)
            if action == CHECK:
                left = Lanes(b, b.trunc(b.sub(self.width, column), I32)).spread(LANES)
                used = b.icmp_signed("<", integers(list(range(LANES))), left.value)
                far = b.fcmp_unordered(">", distance.value, self.constants[TOLERANCE].value)
                b.store(b.add(b.load(moving), b.zext(b.and_(used, far), integers)), moving)
        total = cgutils.get_or_insert_function(
            b.module, ir.FunctionType(I32, [integers]), f"llvm.vector.reduce.add.v{LANES}i32"
        )
        return b.zext(b.call(total, [b.load(moving)]), I64)


@intrinsic(prefer_literal=True)
def sweep_row(typing: Any, action: Any, sheet: Any, constants: Any, rows: Any, plane: Any, width: Any) -> Any:
    """Work on the middle one of three ``rows``, reading their neighbourhoods from ``plane``.

    FEED sets the drive to B*u + z. ADVANCE takes one step, and writes the outputs to the other plane. CHECK does too,
    and returns the number of cells that had not settled. ``action`` must be a constant.
    """
    if not isinstance(action, types.IntegerLiteral):
        return None

    def emit(context: Any, b: Any, signature: Any, values: Any) -> Any:
        arrays = (context.make_array(signature.args[i])(context, b, values[i]) for i in (1, 2))
        row = _Row(b, next(arrays), next(arrays), cgutils.unpack_tuple(b, values[3]), values[4], values[5])
        return row.emit(action.literal_value)

    return types.int64(action, sheet, constants, types.UniTuple(types.int64, 3), types.int64, types.int64), emit
