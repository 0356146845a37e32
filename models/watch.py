"""What a chip has learned of the products that its model's own code performs, and the arrays for those.

Layers such as ``nn.Linear`` multiply on crossbars by themselves. But code may also use a weight directly, as in
``x @ self.weight.T``. ``scopes`` runs such code under ``routing``, which sends each product here for its array.
"""

import dataclasses
import warnings
import weakref
from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn

from crossbar_sim import pickles
from crossbar_sim.models import registry
from crossbar_sim.models.arrays import DigitalWarning, LayerArray, Observer, Weights, take_state
from crossbar_sim.models.layers import CrossbarLayer
from crossbar_sim.models.origins import Origins, Slot, slots
from crossbar_sim.models.plan import Plan
from crossbar_sim.models.products import Operands
from crossbar_sim.programming.calibration import Calibration
from crossbar_sim.support import seeds, storage

WATCH = "crossbar_watch"  # the attribute of a chip that holds its watch, and the start of its keys in a state_dict


@dataclasses.dataclass
class Findings:
    """What watching has shown. Tensors and methods go by name."""

    multiplied: set[str] = dataclasses.field(default_factory=set)  # matrices that were read from a crossbar
    added: set[str] = dataclasses.field(default_factory=set)  # matrices that were added to activations, or looked up
    changing: set[str] = dataclasses.field(default_factory=set)  # buffers and attributes that hold activations
    methods: set[str] = dataclasses.field(default_factory=set)  # that perform products, and must stay watched
    leftovers: dict[str, str] = dataclasses.field(default_factory=dict)  # matrices that multiply in float, and why

    def update(self, other: "Findings") -> None:
        for name, found in vars(other).items():
            getattr(self, name).update(found)

    def to_table(self) -> dict[str, Any]:
        return {name: found if isinstance(found, dict) else sorted(found) for name, found in vars(self).items()}

    @classmethod
    def from_table(cls, table: dict[str, Any]) -> "Findings":
        findings = cls()
        for name, found in vars(findings).items():
            found.update(table[name])
        return findings


class Watch:
    """Belongs to one chip, which it does not keep alive.

    Attributes
    ----------
    arrays
        The array of each product that is no layer's, by a key that says how the code made its matrix.
    attributes
        The names of the plain tensor attributes that the model had when it was converted. Later ones are activations.
    observer, bypassed, redrawn
        What a new array starts with.
    """

    def __init__(self, plan: Plan | None, attributes: set[str]) -> None:
        self.arrays: dict[str, LayerArray] = {}
        self.findings = Findings()
        self.attributes = attributes
        self.bypassed = False
        self.redrawn = False
        self._plan = plan
        self._root: tuple[weakref.ref[nn.Module], str] | None = None  # and its name, if only a part of the chip is left
        self.observer: Observer | None = None
        self.origins = Origins()
        self.holders: dict[str, list[Slot]] = {}  # for each stored tensor, every place that holds it
        self._replaceable: list[Slot] = []

    @property
    def root(self) -> nn.Module | None:
        """The chip."""
        return self._root and self._root[0]()

    @root.setter
    def root(self, chip: nn.Module) -> None:
        self._root = weakref.ref(chip), ""

    @property
    def plan(self) -> Plan:
        """A chip that was stored without a plan goes by its first crossbar."""
        if self._plan is None:
            modules = self.root.modules() if self.root is not None else ()
            layers = (module for module in modules if isinstance(module, CrossbarLayer))
            first = next(array.crossbar for layer in layers for array in layer.arrays.values() if array.crossbar)
            self._plan = Plan(hardware=first.hardware, seed=first.seed)
        return self._plan

    @plan.setter
    def plan(self, plan: Plan) -> None:
        self._plan = plan

    # The model's stored tensors

    def survey(self) -> None:
        """Find every tensor that the model stores."""
        by_tensor = defaultdict(list)  # a tensor hashes by identity
        root = self.root
        for slot in slots(root, self._root[1]) if self._root and root is not None else ():
            if slot.name not in self.findings.changing and (not slot.is_attribute or slot.name in self.attributes):
                by_tensor[slot.tensor].append(slot)
        self.holders = {holders[0].name: holders for holders in by_tensor.values()}
        firsts = [holders[0] for holders in by_tensor.values()]
        self._replaceable = [slot for slot in firsts if slot.table != "_parameters"]
        self._note(firsts)

    def _note(self, found: list[Slot]) -> None:
        for slot in found:
            if slot.tensor is not None and self.origins.get(slot.tensor) is None:
                self.origins.set_stored(slot.tensor, slot.name)

    def begin(self, module: nn.Module, name: str, *, survey: bool) -> None:
        """Before a watched call of the module of this name."""
        if self.root is None:
            self._root = weakref.ref(module), name
            survey = True
        if survey or not self.holders:
            self.survey()
        self._note(self._replaceable)  # moving a chip to another device or type replaces its buffers

    def end(self) -> None:
        """After a watched call: a buffer that the call replaced by an activation is a state, and no stored matrix."""
        for slot in self._replaceable:
            if slot.tensor is not None and self.origins.get(slot.tensor) is None:
                self.set_changing(slot.name)

    def set_changing(self, name: str) -> None:
        """Note that the buffer or attribute ``name`` holds activations."""
        self.findings.changing.add(name)
        self._replaceable = [slot for slot in self._replaceable if slot.name != name]
        self.arrays = {key: array for key, array in self.arrays.items() if name not in _matrices(key)}
        for slot in self.holders.pop(name, ()):
            if slot.tensor is not None:
                self.origins.set(slot.tensor, None)

    def is_digital(self, name: str) -> bool:
        """Whether the user asked to leave a module that holds this matrix in float."""
        return any(
            slot.name.rpartition(".")[0] in self.plan.digital
            or (
                slot.module is not None
                and registry.convertible(slot.module)
                and not isinstance(slot.module, CrossbarLayer)
            )
            for slot in self.holders.get(name, ())
        )

    # Arrays

    def array(self, key: str, name: str, operands: Operands) -> LayerArray:
        """The array of ``key``. A new one is called much like ``name``, and is programmed if it needs no data."""
        if key not in self.arrays:
            taken = {array.name for array in self.arrays.values()}
            names = (name if number == 1 else f"{name} ({number})" for number in range(1, len(taken) + 2))
            array = LayerArray(next(one for one in names if one not in taken))
            array.observer = self.observer
            array.bypassed = self.bypassed
            array.redrawn = self.redrawn
            calibration = None if self.bypassed else self.plan.calibration_for(array.name)
            if calibration is not None:
                self.program(array, Weights(operands), calibration)
            self.arrays.setdefault(key, array)
        return self.arrays[key]

    def program(self, array: LayerArray, weights: Weights, calibration: Calibration) -> None:
        """Give an array its first crossbar, as planned."""
        plan = self.plan
        array.program(weights, plan.hardware_for(array.name), calibration, seeds.derive(plan.seed, array.name))

    def learn_from(self, other: "Watch") -> None:
        """Take over what the watch of a copy of this chip has found. Its new arrays come without crossbars."""
        self.findings.update(other.findings)
        self.arrays = {key: self.arrays.get(key) or LayerArray(array.name) for key, array in other.arrays.items()}
        for array in self.arrays.values():
            array.redrawn = self.redrawn

    def leave_digital(self, name: str, reason: str) -> None:
        """Note that a matrix multiplies in float, and say so once. A private copy of a chip keeps quiet."""
        if name not in self.findings.leftovers:
            self.findings.leftovers[name] = reason
            if not (self.observer or self.bypassed):
                warnings.warn(f"left digital: {name} ({reason})", DigitalWarning, stacklevel=2)

    # Storage

    def save_state(self, state_dict: dict[str, Tensor], prefix: str) -> None:
        fields = {"plan": self.plan.to_table(), "findings": self.findings.to_table(), "redrawn": self.redrawn}
        fields["arrays"] = {key: array.name for key, array in self.arrays.items()}
        state_dict[f"{prefix}{WATCH}.description"] = torch.from_numpy(storage.describe("watch", fields))
        for number, array in enumerate(self.arrays.values()):
            state_dict.update({f"{prefix}{WATCH}.{number}.{name}": value for name, value in array.state().items()})

    def load_state(self, state_dict: dict[str, Tensor], prefix: str, errors: list[str]) -> None:
        state = take_state(state_dict, f"{prefix}{WATCH}.")
        if not state:
            return
        try:
            with storage.description("watch", {"description": state["description"].numpy(force=True)}) as fields:
                arrays = {key: LayerArray(name) for key, name in fields["arrays"].items()}
                for number, array in enumerate(arrays.values()):
                    array.load(take_state(state, f"{number}."), None)
                self.plan = Plan.from_table(fields["plan"])
                self.findings = Findings.from_table(fields["findings"])
                self.redrawn = fields["redrawn"]
                self.arrays = arrays
        except (ValueError, KeyError) as error:
            errors.append(f"{WATCH}: {error}")

    def __reduce__(self) -> tuple[Any, ...]:
        state = {name: getattr(self, name) for name in ("arrays", "attributes", "bypassed", "redrawn")}
        state |= {"plan": self._plan and vars(self._plan), "findings": self.findings.to_table()}
        return pickles.restore, ("watch", storage.FORMAT, state)


def unpickle(version: int, state: dict[str, Any]) -> Watch:
    """The inverse of ``Watch.__reduce__``."""
    storage.check_format(version)
    watch = Watch(state["plan"] and Plan(**state["plan"]), state["attributes"])
    watch.arrays = state["arrays"]
    watch.findings = Findings.from_table(state["findings"])
    watch.bypassed = state["bypassed"]
    watch.redrawn = state["redrawn"]
    return watch


def array_key(matrices: tuple[str, ...], steps: tuple[str, ...]) -> str:
    """The key of the array for a matrix that ``steps`` made from the stored ``matrices``."""
    return " + ".join(matrices) + " | " + " | ".join(steps)


def _matrices(key: str) -> list[str]:
    return key.partition(" | ")[0].split(" + ")


def sources(watch: Watch) -> list[Tensor]:
    """The parameters that the watch's arrays are made from."""
    watch.survey()
    names = dict.fromkeys(name for key in watch.arrays for name in _matrices(key) if name in watch.holders)
    return [tensor for name in names if isinstance(tensor := watch.holders[name][0].tensor, nn.Parameter)]
