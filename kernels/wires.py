"""The transfer matrix of a tile with resistive wires, by nested dissection.

A block of cells is a resistor network between its ports: the wires that leave it on each side. Neighbours are joined
in pairs, across and down in turn, and the ports between them are removed by star-mesh transforms. What is left joins
each driver to each sense amplifier. That takes O(n^3) for n x n cells, where eliminating row after row takes O(n^4).

A star-mesh transform never subtracts, so every entry keeps its relative precision however unlike the resistances are.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.kernels.compiling import inner, kernel
from crossbar_sim.kernels.threads import shared

Floats = NDArray[np.float64]
Sides = tuple[int, int, int, int]  # left, right, top, bottom

SHORT = 1e-30  # ohms that stand for a perfect wire

at = np.uint64  # an index that Numba need not test for being negative, so that loops vectorise


@inner(inline="always")
def _ports(i: int, j: int, height: int, width: int, rows: int, columns: int) -> Sides:
    """The ports on each side of block (i, j). Wires end open at the top and the right of the tile, and have none."""
    high, wide = min(height, rows - i * height), min(width, columns - j * width)
    return high, high if (j + 1) * width < columns else 0, wide if i > 0 else 0, wide


@inner(_nrt=False)
def _cells(conductance: Floats, row: float, column: float, driver: float, sense: float, blocks: Floats) -> None:
    """Each cell as a block: a device, the row segment before it and the column segment after it."""
    rows, columns = conductance.shape
    for i in range(rows):
        for j in range(columns):
            _, right, top, _ = _ports(i, j, 1, 1, rows, columns)
            first, size, g = (i * columns + j) * 16, 2 + right + top, conductance[i, j]
            before = max(row + (driver if j == 0 else 0.0), SHORT)
            after = max(column + (sense if i == rows - 1 else 0.0), SHORT)
            for entry in range(16):
                blocks[first + entry] = 0.0
            if right:
                blocks[first + 1] = 1 / before
            if top:
                blocks[first + (size - 2) * size + size - 1] = 1 / after
            blocks[first + right * size + right + 1] = g / (1 + g * (before * (1 - right) + after * (1 - top)))


@inner(_nrt=False)
def _add(blocks: Floats, first: int, ports: Sides, places: Sides, mesh: Floats, size: int, nodes: NDArray) -> None:
    """Add the block at ``first`` to ``mesh``, where its sides start at ``places``. Both hold an upper triangle."""
    count = 0
    for side in range(4):
        for port in range(ports[side]):
            nodes[at(count)] = places[side] + port
            count += 1
    for a in range(count):
        one = nodes[at(a)]
        for b in range(a + 1, count):
            other = nodes[at(b)]
            mesh[at(min(one, other) * size + max(one, other))] += blocks[at(first + a * count + b)]


@inner(_nrt=False)
def _remove(mesh: Floats, size: int, gone: int, totals: Floats, blocks: Floats, first: int) -> None:
    """Remove the first ``gone`` nodes of ``mesh``, and store the rest as the block at ``first``."""
    for a in range(size - 1):
        line, count, stars = a * size + a + 1, size - a - 1, min(a, gone)
        for k in range(0, stars - 3, 4):
            p, q, r, s = k * size + a, (k + 1) * size + a, (k + 2) * size + a, (k + 3) * size + a
            w, x = mesh[at(p)] * totals[at(k)], mesh[at(q)] * totals[at(k + 1)]
            y, z = mesh[at(r)] * totals[at(k + 2)], mesh[at(s)] * totals[at(k + 3)]
            for b in range(1, count + 1):
                mesh[at(line - 1 + b)] += (w * mesh[at(p + b)] + x * mesh[at(q + b)]) + (
                    y * mesh[at(r + b)] + z * mesh[at(s + b)]
                )
        for k in range(stars - stars % 4, stars):
            share = mesh[at(k * size + a)] * totals[at(k)]
            for b in range(count):
                mesh[at(line + b)] += share * mesh[at(k * size + a + 1 + b)]
        if a < gone:
            total = 0.0
            for b in range(count):
                total += mesh[at(line + b)]
            totals[at(a)] = 1 / total
        else:
            kept = first + (a - gone) * (size - gone + 1) + 1
            for b in range(count):
                blocks[at(kept + b)] = mesh[at(line + b)]


@inner()
def _solve(conductance: Floats, row: float, column: float, driver: float, sense: float, out: Floats) -> None:
    rows, columns = conductance.shape
    blocks, room, height, width = np.empty(16 * rows * columns), 16, 1, 1
    _cells(conductance, row, column, driver, sense, blocks)
    while height < rows or width < columns:
        across = height >= rows or (width <= height and width < columns)
        down, along = -(-rows // height), -(-columns // width)
        new_height, new_width = (height, 2 * width) if across else (2 * height, width)
        new_down, new_along = -(-rows // new_height), -(-columns // new_width)
        most = min(2 * new_height, rows * min(new_along, 2)) + min(2 * new_width, columns * min(new_down, 2))
        joined, largest = np.empty(new_down * new_along * most**2), most + max(height, width)
        mesh, totals, nodes = np.empty(largest**2), np.empty(largest), np.empty(largest, np.int64)
        for i in range(new_down):
            for j in range(new_along):
                i0, j0, i1, j1 = (i, 2 * j, i, 2 * j + 1) if across else (2 * i, j, 2 * i + 1, j)
                paired, ports = i1 < down and j1 < along, _ports(i0, j0, height, width, rows, columns)
                counts = _ports(i, j, new_height, new_width, rows, columns)
                gone = (ports[1] if across else ports[3]) if paired else 0
                left = gone
                right = left + counts[0]
                top = right + counts[1]
                bottom = top + counts[2]
                size = bottom + counts[3]
                for entry in range(size * size):
                    mesh[at(entry)] = 0.0
                if not paired:
                    places = others = left, right, top, bottom
                elif across:
                    places, others = (left, 0, top, bottom), (0, right, top + ports[2], bottom + ports[3])
                else:
                    places, others = (left, right, top, 0), (left + ports[0], right + ports[1], 0, bottom)
                _add(blocks, (i0 * along + j0) * room, ports, places, mesh, size, nodes)
                if paired:
                    ports = _ports(i1, j1, height, width, rows, columns)
                    _add(blocks, (i1 * along + j1) * room, ports, others, mesh, size, nodes)
                _remove(mesh, size, gone, totals, joined, (i * new_along + j) * most**2)
        blocks, room, height, width = joined, most**2, new_height, new_width
    for i in range(rows):
        for j in range(columns):
            out[i, j] = blocks[i * (rows + columns) + rows + j]


@inner()
def _solve_share(
    thread: int, threads: int, tiles: Floats, row: float, column: float, driver: float, sense: float, out: Floats
) -> int:
    for tile in range(thread, len(tiles), threads):
        _solve(tiles[tile], row, column, driver, sense, out[tile])
    return 0


_solve_all = shared(_solve_share)


@kernel()
def transfer(threads: int, *arguments: Any) -> None:
    """``transfer(threads, tiles, row, column, driver, sense, out)``. Arrays are (tiles, rows, columns), in siemens."""
    _solve_all(threads, arguments)
