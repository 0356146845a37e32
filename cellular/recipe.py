"""How a network is trained."""

from dataclasses import KW_ONLY, field
from typing import Annotated, Any, Literal, Self

from pydantic import Field

from crossbar_sim.cellular.network import Layout
from crossbar_sim.cellular.processing import Processing
from crossbar_sim.cellular.pso import Swarm
from crossbar_sim.cellular.quantisation import Quantiser
from crossbar_sim.cellular.samples import Task
from crossbar_sim.cellular.template import Symmetry
from crossbar_sim.support.settings import Count, Fraction, Part, settings


@settings
class Recipe(Part, kind="Recipe"):
    """The settings of ``train``. Start from ``Recipe.default(task)`` and ``replace`` fields.

    Parameters
    ----------
    task
        Chooses the known templates that the swarm starts from, and the score of the experiment.
    layout
        The network's cells, links and processing. It needs a ``duration``.
    layers
        How many templates are learned, one after another.
    turns
        4 applies each in four layers, turned a quarter further in each, and trains them as one. A cell's drive is
        linear, so one layer can only respond to gradients of one sign. The paper's S is ``layers * turns``.
    symmetry
        Which entries of a template share a parameter.
    cost
        One minus "fom" or "dice", or the paper's "b6". A blank image minimises "b6" when edges are sparse.
    swarm
        Trains each layer.
    quantiser
        None leaves the templates in floating point.
    retraining
        Iterations of the swarm after each round of quantisation, and for the biases after each layer.
    variation, draws
        Each picture is shown to ``draws`` chips, whose entries err by the fraction ``variation``. That steers the swarm
        away from templates that need exact weights. On half of the chips, all layers share their errors.
    shading
        Adds three copies of each picture under smooth random shading, this many times as strong as the picture's own
        standard deviation. That teaches the network that its object is not always the brightest thing.
    """

    task: Task
    _: KW_ONLY
    layout: Layout
    layers: Annotated[int, Field(ge=1, le=32)] = 3
    turns: Literal[1, 4] = 1
    symmetry: Symmetry = "full"
    cost: Literal["fom", "dice", "b6"] = "dice"
    swarm: Swarm = field(default_factory=Swarm)
    quantiser: Quantiser | None = field(default_factory=Quantiser)
    retraining: Count = 5
    variation: Fraction = 0.1
    draws: Annotated[int, Field(ge=1, le=256)] = 4
    shading: Annotated[float, Field(ge=0, le=10)] = 0.0

    def __post_init__(self) -> None:
        if self.layout.duration is None:
            raise ValueError("layout needs a duration, because many of a swarm's templates never settle")
        if self.shading and self.layout.processing.contrast is None:
            raise ValueError(f"shading = {self.shading} takes grey values beyond 0 to 1, so contrast cannot be None")
        if self.quantiser and 2.0**self.quantiser.low > self.swarm.bound:
            raise ValueError(
                f"low = {self.quantiser.low} puts every level beyond the swarm's bound, {self.swarm.bound}"
            )

    @classmethod
    def from_table(cls, table: dict[str, Any]) -> Self:
        """Fields left out, at any depth, take the values of ``Recipe.default(task)``."""
        if "task" not in table:
            raise ValueError('a recipe needs the field task = "edges" or "segment"')
        return super().from_table(_overlaid(cls.default(table["task"]).to_table(), table))

    @classmethod
    def default(cls, task: Task) -> "Recipe":
        """Our settings for "edges" or "segment"."""
        if task == "edges":
            return cls(
                task,
                layout=Layout(initial=-1, duration=1, boundary="zero-flux", processing=Processing(size=200, blur=1.2)),
                layers=1,
                turns=4,
                symmetry="gradient",
                cost="fom",
                swarm=Swarm(iterations=20, speed=0.5),
                quantiser=Quantiser(-1, 2),
                variation=0.15,
            )
        return cls(
            task,
            layout=Layout(initial="centre", duration=1, processing=Processing(size=32, largest=True)),
            symmetry="isotropic",
            swarm=Swarm(iterations=20, speed=0.5),
            quantiser=Quantiser(-2, 1),
            draws=2,
            shading=1,
        )


def _overlaid(base: Any, changes: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    return base | {name: _overlaid(base.get(name), value) for name, value in changes.items()}
