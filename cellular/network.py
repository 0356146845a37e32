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

from crossbar_sim.cellular.cell import Cell
from crossbar_sim.cellular.integrators import Boundary
from crossbar_sim.cellular.processing import Processing, off_centre
from crossbar_sim.cellular.simulation import Result, run
from crossbar_sim.cellular.template import ENTRIES, Template
from crossbar_sim.support import files, seeds
from crossbar_sim.support.settings import Part, Positive, explain, settings

JSON_FORMAT = 1
DOME = 0.3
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
    boundary, cell
        As for ``run``.
    """

    _: KW_ONLY
    link: Literal["state", "input"] = "state"
    initial: Annotated[float, Field(ge=-1, le=1)] | Literal["centre"] = 0.0
    duration: Positive | None = None
    boundary: Boundary = -1.0
    cell: Cell = field(default_factory=Cell)
    processing: Processing = field(default_factory=Processing)

    def connect(self, u: NDArray, previous: NDArray | None) -> tuple[NDArray, NDArray | float]:
        """A layer's input and initial state, given the output of the layer before it, if any."""
        if previous is not None and self.link == "state":
            return u, previous
        initial = 1 - (off_centre(u.shape) / DOME) ** 2 if self.initial == "centre" else self.initial
        return u if previous is None else previous, initial

    def with_processing(self, **changes: Any) -> Self:
        """A copy with some fields of its ``Processing`` changed."""
        return self.replace(processing=self.processing.replace(**changes))

    @property
    def options(self) -> dict[str, Any]:
        """The keywords of ``run`` that this fixes."""
        return {"boundary": self.boundary, "cell": self.cell, "duration": self.duration}


@dataclass(frozen=True)
class Network:
    """An S-layer cellular network. Call it on a picture to get a mask.

    Examples
    --------
    >>> network = Network([Template(1, (8, -1, -1), -1)])
    >>> network(np.pad(np.ones((3, 3)), 1))[2]
    array([False,  True, False,  True, False])
    """

    templates: Sequence[Template]
    layout: Layout = field(default_factory=Layout)
    description: str = field(default="", compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "templates", tuple(self.templates))
        if not self.templates or not all(isinstance(template, Template) for template in self.templates):
            raise ValueError(f"templates must be one or more Template objects, got {self.templates!r}")

    def __call__(self, picture: ArrayLike, **options: Any) -> NDArray[np.bool_]:
        """The mask for a grey or RGB picture. ``options`` are those of ``run``, such as ``hardware``."""
        return self.processing.finish(self.output(self.processing.prepare(picture), **options), np.shape(picture))

    @property
    def processing(self) -> Processing:
        return self.layout.processing

    def layers(self, u: NDArray, *, seed: int = 0, **options: Any) -> Iterator[Result]:
        """Run each layer in turn on a prepared input. In hardware, each has pairs of its own."""
        previous = None
        for number, template in enumerate(self.templates):
            image, initial = self.layout.connect(u, previous)
            chosen = self.layout.options | options | {"seed": seeds.derive(seed, "layer", number)}
            result = run(template, image, initial=initial, **chosen)
            yield result
            previous = result.output
            del result  # on a large picture its state and flux would double the next layer's memory

    def output(self, u: NDArray, **options: Any) -> NDArray:
        """The last layer's output for a prepared input."""
        for result in self.layers(u, **options):
            output = result.output
            del result
        return output

    def with_processing(self, **changes: Any) -> Self:
        """A copy with some fields of its ``Processing`` changed."""
        return replace(self, layout=self.layout.with_processing(**changes))

    def varied(self, sigma: float, *, same: bool = False, seed: int = 0) -> Self:
        """A copy with every entry, the bias too, times 1 + N(0, sigma). With ``same``, all layers get one draw."""
        if not 0 <= sigma <= 1:
            raise ValueError(f"sigma is a fraction from 0 to 1, got {sigma}")
        errors = seeds.stream(seed, "templates").standard_normal((1 if same else len(self.templates), ENTRIES))
        entries = np.array([template.entries for template in self.templates]) * (1 + sigma * errors)
        return replace(self, templates=[Template.from_parameters(row) for row in entries])

    def to_table(self) -> dict[str, Any]:
        """What ``save`` writes."""
        templates = [{"a": one.a.tolist(), "b": one.b.tolist(), "bias": one.bias} for one in self.templates]
        head = {"format": JSON_FORMAT, "description": self.description, "layout": self.layout.to_table()}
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
        if table["format"] != JSON_FORMAT:
            raise ValueError(f"format = {table['format']!r}, but this version of crossbar-sim reads {JSON_FORMAT}")
        if unknown := table.keys() - {"format", "description", "layout", "templates"}:
            raise ValueError(f"no such field: {', '.join(sorted(unknown))}")
        templates = [Template(**template) for template in table["templates"]]
        return cls(templates, Layout.from_table(dict(table.get("layout", {}))), str(table.get("description", "")))
