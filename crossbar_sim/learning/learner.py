"""An array together with the rule that teaches it."""

import copy
import dataclasses
import numbers
from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from crossbar_sim import pickles
from crossbar_sim.learning.array import Floats, PulsedArray
from crossbar_sim.learning.named import as_rule
from crossbar_sim.learning.rule import Rule
from crossbar_sim.support import storage

OWN = "weights"  # the name of the array that holds them


class Learner:
    """One matrix that learns, in NumPy: ``array`` holds the weights, and ``memory`` what ``rule`` keeps beside it."""

    def __init__(self, array: PulsedArray, rule: Rule | str = "sgd") -> None:
        self.array = array
        self.rule = as_rule(rule)
        if not dataclasses.is_dataclass(self.rule):
            raise TypeError(f"{type(self.rule).__name__} must be a dataclass, so that it can be saved")
        self.memory = self.rule.start(array)
        if not isinstance(self.memory, dict) or OWN in self.memory:
            raise ValueError(f"{type(self.rule).__name__}.start must return a dict, without the key {OWN!r}")
        self.state_of_memory()  # refuses now what could not be saved later

    @property
    def arrays(self) -> dict[str, PulsedArray]:
        """The array of the weights, and those of the rule, by name."""
        return {OWN: self.array} | {name: one for name, one in self.memory.items() if isinstance(one, PulsedArray)}

    def _summed(self, of: Callable[[PulsedArray], Floats]) -> Floats:
        total = of(self.array)
        for factor, other in self.rule.mixed_in(self.memory):
            total += np.float32(factor) * of(other)
        return total

    def __call__(self, x: ArrayLike) -> Floats:
        """``x @ weights``, as the chip reads it."""
        return self._summed(lambda array: array(x))

    def transposed(self, d: ArrayLike) -> Floats:
        """``d @ weights.T``, as the chip reads it."""
        return self._summed(lambda array: array.transposed(d))

    @property
    def weights(self) -> Floats:
        """(inputs, outputs): what the network multiplies by."""
        return self.write_weights(np.empty(self.array.shape, np.float32))

    def write_weights(self, out: Floats, scale: float = 1.0) -> Floats:
        """Put ``scale`` times ``weights`` in ``out``, and return that."""
        np.multiply(self.array.live_weights, np.float32(scale * self.array.gain), out=out)
        for factor, other in self.rule.mixed_in(self.memory):
            out += other.live_weights * np.float32(scale * factor * other.gain)
        return out

    def update(self, x: ArrayLike, d: ArrayLike, lr: float) -> None:
        """Learn from a mini-batch of inputs, (samples, inputs), and of the loss's gradients, (samples, outputs)."""
        x, d = self.array.samples(x, d, lr)
        if len(x):
            self.rule.update(self.array, self.memory, x, d, lr)
        for array in self.arrays.values():
            array.end_step()

    def aged(self, seconds: float) -> Self:
        """A copy whose arrays have all aged for ``seconds`` since their last pulse."""
        older = {id(array): array.aged(seconds) for array in self.arrays.values()}
        twin = copy.copy(self)
        twin.array, twin.memory = copy.deepcopy((self.array, self.memory), older)
        return twin

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def state_of_memory(self) -> storage.Arrays:
        """What the rule keeps, other than arrays of devices."""
        state = {}
        for name, value in self.memory.items():
            if not isinstance(value, PulsedArray):
                state[name] = np.array(value)
                if not isinstance(value, np.ndarray | numbers.Real) or state[name].dtype.kind not in "fiub":
                    raise TypeError(
                        f"{type(self.rule).__name__} keeps a {type(value).__name__} as {name!r}, but a rule's memory "
                        "can hold only numbers, NumPy arrays of them, and PulsedArrays"
                    )
        return state

    def state(self) -> storage.Arrays:
        """The arrays, the rule and its memory, as copies in NumPy arrays."""
        fields = {
            "rule": self.rule.to_table(),
            "arrays": list(self.arrays),
            "numbers": [name for name, value in self.memory.items() if isinstance(value, numbers.Real)],
        }
        state = {"description": storage.describe("learner", fields)}
        for name, array in self.arrays.items():
            state |= {f"{name}.{part}": values for part, values in array.state().items()}
        return state | {f"memory.{name}": values for name, values in self.state_of_memory().items()}

    @classmethod
    def from_state(cls, state: Mapping[str, NDArray], rule: Rule | None = None) -> Self:
        """The inverse of ``state``. Unless ``rule`` is given, a user's own must have been imported."""
        with storage.description("learner", state) as fields:
            arrays = {name: PulsedArray.from_state(part(state, name)) for name in fields["arrays"]}
            learner = cls(arrays.pop(OWN), rule or Rule.from_table(fields["rule"]))
            kept = {
                name: one.item() if name in fields["numbers"] else one.copy()
                for name, one in part(state, "memory").items()
            }
            for name, fresh in learner.memory.items():
                stored = (arrays | kept)[name]
                if getattr(stored, "shape", ()) != getattr(fresh, "shape", ()):
                    raise ValueError(f"its rule's {name} does not fit its array")
            learner.memory = arrays | kept
        return learner

    def __reduce__(self) -> tuple[Any, ...]:
        return pickles.restore, ("learner", self.state(), self.rule)


def part(state: Mapping[str, Any], name: str) -> dict[str, Any]:
    """The entries of ``state`` that lie under ``name``."""
    return {key.removeprefix(f"{name}."): state[key] for key in state if key.startswith(f"{name}.")}


def unpickle(state: storage.Arrays, rule: Rule) -> Learner:
    """The inverse of ``Learner.__reduce__``. The pickle brings the rule's class along, which a new process may lack."""
    return Learner.from_state(state, rule)
