"""How a network is trained."""

from dataclasses import KW_ONLY, field
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field

from crossbar_sim.cellular.descent import Descent
from crossbar_sim.cellular.network import Layout
from crossbar_sim.cellular.processing import Processing
from crossbar_sim.cellular.pso import Swarm
from crossbar_sim.cellular.quantisation import Quantiser
from crossbar_sim.cellular.samples import Task
from crossbar_sim.cellular.template import Symmetry
from crossbar_sim.support.settings import Count, Fraction, Part, settings

Method = Literal["gradient", "swarm"]

_PLAIN_DESCENT = Descent()  # a default that the class holds, where pickles that lack the field find it


@settings
class Recipe(Part, kind="Recipe"):
    """The settings of ``train``. Start from ``Recipe.default(task)`` and ``replace`` fields.

    Parameters
    ----------
    task
        Chooses the known templates that a swarm starts from, and the score of the experiment.
    layout
        The network's cells, links and processing. It needs a ``duration``.
    method
        "gradient" learns all layers together, by ``descent``. "swarm" is the paper's: it learns layers of one grey
        plane one after another.
    planes, layers
        The coupled planes of cells, and how many banks of templates are learned for them.
    turns
        4 applies each bank in four layers, turned a quarter further in each, and trains them as one. A cell's drive is
        linear, so one template can only respond to gradients of one sign. The paper's S is ``layers * turns``.
    symmetry
        Which entries share a parameter.
    cost
        One minus "fom" or "dice", or the paper's "b6". A blank image minimises "b6" when edges are sparse.
    descent, swarm
        The settings of each method.
    quantiser
        None leaves the templates in floating point.
    retraining
        Iterations of the swarm after each round of quantisation, and for the biases.
    variation, draws
        Training runs on ``draws`` chips at a time, whose entries err by the fraction ``variation``. That steers it away
        from templates that need exact weights.
    shading
        Shows three of four pictures under smooth random shading, this many times as strong as the picture's own
        standard deviation. That teaches the network that its object is not always the brightest thing.
    """

    task: Task
    _: KW_ONLY
    layout: Layout
    method: Method = "swarm"
    planes: Annotated[int, Field(ge=1, le=64)] = 1
    layers: Annotated[int, Field(ge=1, le=32)] = 3
    turns: Literal[1, 4] = 1
    symmetry: Symmetry = "full"
    cost: Literal["fom", "dice", "b6"] = "dice"
    descent: Descent = _PLAIN_DESCENT
    swarm: Swarm = field(default_factory=Swarm)
    quantiser: Quantiser | None = field(default_factory=Quantiser)
    retraining: Count = 5
    variation: Fraction = 0.1
    draws: Annotated[int, Field(ge=1, le=256)] = 4
    shading: Annotated[float, Field(ge=0, le=10)] = 0.0

    def __post_init__(self) -> None:
        if self.layout.duration is None:
            raise ValueError("layout needs a duration, because many of the templates that training tries never settle")
        if self.shading and self.layout.processing.contrast is None:
            raise ValueError(f"shading = {self.shading} takes grey values beyond 0 to 1, so contrast cannot be None")
        if self.method == "gradient":
            return
        if self.planes > 1 or self.layout.processing.colour or self.descent != _PLAIN_DESCENT:
            raise ValueError(
                'a swarm learns one plane of grey cells: planes, colour and descent need method = "gradient"'
            )
        if self.quantiser and 2.0**self.quantiser.low > self.swarm.bound:
            raise ValueError(
                f"low = {self.quantiser.low} puts every level beyond the swarm's bound, {self.swarm.bound}"
            )

    @classmethod
    def from_table(cls, table: dict[str, Any]) -> Self:
        """Fields left out, at any depth, take the values of ``Recipe.default(task, method)``.

        A table without a method is a swarm's, as all were before there was a choice.
        """
        if "task" not in table:
            raise ValueError('a recipe needs the field task = "edges" or "segment"')
        default = cls.default(table["task"], table.get("method", "swarm"))
        return super().from_table(_overlaid(default.to_table(), table))

    @classmethod
    def default(cls, task: Task, method: Method = "gradient") -> "Recipe":
        """Our settings for "edges" or "segment". The best networks are learned by gradient."""
        if method not in get_args(Method):
            raise ValueError(f"method must be 'gradient' or 'swarm', got {method!r}")
        if task not in get_args(Task):
            raise ValueError(f"task must be 'edges' or 'segment', got {task!r}")
        return _DEFAULTS[task, method]


_DEFAULTS = {
    ("edges", "gradient"): Recipe(
        "edges",
        layout=Layout(duration=1, step=0.25, boundary="zero-flux", processing=Processing(size=144, colour=True)),
        method="gradient",
        planes=16,
        layers=6,
        symmetry="isotropic",
        cost="fom",
        descent=Descent(steps=2700, epochs=50, rate=1.5e-3, recolour=True),
        quantiser=Quantiser(-3, 0),
        draws=2,
    ),
    ("segment", "gradient"): Recipe(
        "segment",
        layout=Layout(
            initial="centre", duration=1, step=0.25, processing=Processing(size=32, colour=True, largest=True)
        ),
        method="gradient",
        planes=8,
        layers=4,
        symmetry="isotropic",
        descent=Descent(epochs=180, batch=4, rate=2e-3, crop=0.25),
        quantiser=Quantiser(-3, 0),
        draws=2,
        shading=0.5,
    ),
    ("edges", "swarm"): Recipe(
        "edges",
        layout=Layout(initial=-1, duration=1, boundary="zero-flux", processing=Processing(size=200, blur=1.2)),
        layers=1,
        turns=4,
        symmetry="gradient",
        cost="fom",
        swarm=Swarm(iterations=20, speed=0.5),
        quantiser=Quantiser(-1, 2),
        variation=0.15,
    ),
    ("segment", "swarm"): Recipe(
        "segment",
        layout=Layout(initial="centre", duration=1, processing=Processing(size=32, largest=True)),
        symmetry="isotropic",
        swarm=Swarm(iterations=20, speed=0.5),
        quantiser=Quantiser(-2, 1),
        draws=2,
        shading=1,
    ),
}


def _overlaid(base: Any, changes: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    return base | {name: _overlaid(base.get(name), value) for name, value in changes.items()}
