"""Networks: templates applied in turn, with all that is needed to use them on a picture."""

import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field

from crossbar_sim.cellular.bank import Bank, Layer, layer_of
from crossbar_sim.cellular.boundaries import Boundary
from crossbar_sim.cellular.cell import Cell
from crossbar_sim.cellular.integrators import steps_in
from crossbar_sim.cellular.options import Options
from crossbar_sim.cellular.processing import Processing, off_centre
from crossbar_sim.cellular.simulation import Result, run
from crossbar_sim.cellular.template import Template
from crossbar_sim.support import files, seeds
from crossbar_sim.support.settings import Part, Positive, explain, settings

JSON_FORMATS = 1, 2  # the last is written. The first has no banks
DOME = 0.3
STRIP_CELLS = 1 << 23  # in all planes: a larger array is run in strips, so that its planes never fill memory
SHIPPED = "edges", "segment"


@settings
class Layout(Part, kind="Layout"):
    """All of a network but its templates.

    Parameters
    ----------
    link
        What a layer does with the output of the one before. "state" starts from it, and sees the picture again.
        "input" sees it in place of the picture.
    initial
        x(0), where the link does not set it. "centre" is a dome, 1 in the middle of the array and 0 at 0.3 of a side
        from there. It suits pictures that were cropped around their object.
    duration
        The time constants after which each layer is read. None waits until it has settled.
    boundary, cell, step
        As for ``run``.
    """

    _: KW_ONLY
    link: Literal["state", "input"] = "state"
    initial: Annotated[float, Field(ge=-1, le=1)] | Literal["centre"] = 0.0
    duration: Positive | None = None
    boundary: Boundary = -1.0
    cell: Cell = field(default_factory=Cell)
    processing: Processing = field(default_factory=Processing)
    step: Positive | None = None

    def start(self, size: tuple[int, ...]) -> NDArray[np.float32]:
        """x(0) for an array of ``size``, (rows, columns, ...), in a form that broadcasts to its rows and columns."""
        return 1 - (off_centre(size) / DOME) ** 2 if self.initial == "centre" else np.array(self.initial, np.float32)

    def connect[Signal](self, u: Signal, start: Signal, previous: Signal | None) -> tuple[Signal, Signal]:
        """A layer's input and initial state, given the output of the layer before it, if any."""
        if previous is None:
            return u, start
        return (u, previous) if self.link == "state" else (previous, start)

    def with_processing(self, **changes: Any) -> Self:
        """A copy with some fields of its ``Processing`` changed."""
        return self.replace(processing=self.processing.replace(**changes))

    @property
    def options(self) -> dict[str, Any]:
        """The keywords of ``run`` that this fixes."""
        return {"boundary": self.boundary, "cell": self.cell, "duration": self.duration, "step": self.step}


@dataclass(frozen=True)
class Network:
    """An S-layer cellular network. Call it on a picture to get a mask.

    Each layer is a ``Template`` or a ``Bank``. The mask comes from the first plane of the last layer.

    Examples
    --------
    >>> network = Network([Template(1, (8, -1, -1), -1)])
    >>> network(np.pad(np.ones((3, 3)), 1))[2]
    array([False,  True, False,  True, False])
    """

    templates: Sequence[Layer]
    layout: Layout = field(default_factory=Layout)
    description: str = field(default="", compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "templates", tuple(self.templates))
        if not self.templates or not all(isinstance(layer, Layer) for layer in self.templates):
            raise ValueError(f"templates must be one or more Template or Bank objects, got {self.templates!r}")
        inputs = self.processing.inputs
        planes = self.templates[0].planes
        for number, layer in enumerate(self.templates, 1):
            if layer.inputs != inputs:
                raise ValueError(f"layer {number} takes {layer.inputs} inputs, but the layout gives it {inputs}")
            if self.layout.link == "input":
                inputs = layer.planes
            elif layer.planes != planes:
                raise ValueError(f"layer {number} has {layer.planes} planes, but must start from the state of {planes}")

    def __call__(self, picture: ArrayLike, **options: Any) -> NDArray[np.bool_]:
        """The mask for a grey or RGB picture. ``options`` are those of ``run``, such as ``hardware``."""
        return self.processing.finish(self.output(self.processing.prepare(picture), **options), np.shape(picture))

    @property
    def processing(self) -> Processing:
        return self.layout.processing

    @property
    def planes(self) -> int:
        """The planes of cells in its widest layer."""
        return max(layer.planes for layer in self.templates)

    def layers(self, u: NDArray, **options: Any) -> Iterator[Result]:
        """Run each layer in turn on a prepared input. In hardware, each has pairs of its own."""
        return self._layers(u, self.layout.start(u.shape), **options)

    def _layers(self, u: NDArray, start: NDArray, *, seed: int = 0, **options: Any) -> Iterator[Result]:
        previous = None
        for number, layer in enumerate(self.templates):
            image, initial = self.layout.connect(u, start, previous)
            if isinstance(layer, Template) and initial.ndim == 3:
                initial = initial[..., 0]
            chosen = self.layout.options | options | {"seed": seeds.derive(seed, "layer", number)}
            result = run(layer, image, initial=initial, **chosen)
            yield result
            previous = result.output
            del result  # on a large picture its state and flux would double the next layer's memory

    def output(self, u: NDArray, **options: Any) -> NDArray:
        """The output of the last layer's first plane, for a prepared input."""
        u = np.asarray(u)
        rows, columns = u.shape[:2]
        start = np.broadcast_to(self.layout.start(u.shape), (rows, columns))
        reach = self._reach(Options(**self.layout.options | options)) or rows
        height = max(STRIP_CELLS // (self.planes * columns), 4 * reach)
        output = np.empty((rows, columns), np.float32)
        for first in range(0, rows, height):
            top = max(first - reach, 0)
            strip = slice(top, first + height + reach)
            for result in self._layers(u[strip], start[strip], **options):
                found = np.atleast_3d(result.output)[..., 0]
                del result
            output[first : first + height] = found[first - top :][:height]
        return output

    def _reach(self, options: Options) -> int | None:
        """How many rows away an input can change an output. None where strips would not equal the whole array."""
        if options.hardware or options.method == "rk4" or options.boundary == "periodic":
            return None
        if options.duration is None or options.step is None:
            return None
        return len(self.templates) * int(steps_in(options.duration, options.step))

    def with_processing(self, **changes: Any) -> Self:
        """A copy with some fields of its ``Processing`` changed."""
        return replace(self, layout=self.layout.with_processing(**changes))

    def varied(self, sigma: float, *, same: bool = False, seed: int = 0) -> Self:
        """A copy with every entry, the bias too, times 1 + N(0, sigma). With ``same``, all layers get one draw."""
        if not 0 <= sigma <= 1:
            raise ValueError(f"sigma is a fraction from 0 to 1, got {sigma}")
        layers = []
        rng = seeds.stream(seed, "templates")
        for layer in self.templates:
            entries = np.array(layer.entries)
            errors = (seeds.stream(seed, "templates") if same else rng).standard_normal(entries.shape)
            layers.append(layer_of(entries * (1 + sigma * errors)))
        return replace(self, templates=layers)

    def to_table(self) -> dict[str, Any]:
        """What ``save`` writes."""
        templates = [
            {"a": one.a.tolist(), "b": one.b.tolist(), "bias": np.array(one.bias).tolist()} for one in self.templates
        ]
        head = {"format": JSON_FORMATS[-1], "description": self.description, "layout": self.layout.to_table()}
        return head | {"templates": templates}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a JSON file."""
        head = self.to_table()
        templates = head.pop("templates")
        rows = ",\n".join(f"    {json.dumps(template)}" for template in templates)  # one line each, to be read
        text = json.dumps(head, indent=2).removesuffix("\n}") + f',\n  "templates": [\n{rows}\n  ]\n}}\n'
        with files.replacing(path) as temporary:
            temporary.write_text(text, encoding="utf-8")

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a JSON file."""
        try:
            return cls.from_table(json.loads(Path(path).read_bytes()))
        except (ValueError, TypeError, RecursionError) as error:
            raise ValueError(f"{path} is not a file of templates: {explain(error)}") from error

    @classmethod
    def shipped(cls, name: str) -> Self:
        """The network of the command "edges" or "segment"."""
        if name not in SHIPPED:
            raise ValueError(f"name must be one of {SHIPPED}, got {name!r}")
        return cls.load(Path(__file__).parent / "data" / f"{name}.json")

    @classmethod
    def from_table(cls, table: Any) -> Self:
        """The inverse of ``to_table``."""
        if not isinstance(table, dict) or not {"format", "templates"} <= table.keys():
            raise ValueError('it needs the fields "format" and "templates"')
        if table["format"] not in JSON_FORMATS:
            raise ValueError(f"format = {table['format']!r}, but this version of crossbar-sim reads 1 and 2")
        if unknown := table.keys() - {"format", "description", "layout", "templates"}:
            raise ValueError(f"no such field: {', '.join(sorted(unknown))}")
        templates = [_layer(**layer) for layer in table["templates"]]
        return cls(templates, Layout.from_table(dict(table.get("layout", {}))), str(table.get("description", "")))


def _layer(a: ArrayLike, b: ArrayLike, bias: Any = 0.0) -> Layer:
    return Bank(a, b, bias) if np.ndim(a) > 2 else Template(a, b, bias)
