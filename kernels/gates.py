"""The digital half of a recurrent step, for torch tensors and for ``Lanes`` alike.

Each function takes the parts of the input's product and of the hidden state's, and the state: the hidden one, then an
LSTM's cell. It returns the next state.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

Parts = Sequence[Any]


class Gates(NamedTuple):
    step: Callable[[Parts, Parts, Parts], list[Any]]
    parts: int
    states: int


def _lstm(drive: Parts, feedback: Parts, state: Parts) -> list[Any]:
    admit, keep, new, show = (a + b for a, b in zip(drive, feedback, strict=True))
    cell = keep.sigmoid() * state[1] + admit.sigmoid() * new.tanh()
    return [show.sigmoid() * cell.tanh(), cell]


def _gru(drive: Parts, feedback: Parts, state: Parts) -> list[Any]:
    reset, update = ((drive[part] + feedback[part]).sigmoid() for part in range(2))
    new = (drive[2] + reset * feedback[2]).tanh()
    return [new + update * (state[0] - new)]


GATES = {
    "lstm": Gates(_lstm, 4, 2),
    "gru": Gates(_gru, 3, 1),
    "tanh": Gates(lambda drive, feedback, _: [(drive[0] + feedback[0]).tanh()], 1, 1),
    "relu": Gates(lambda drive, feedback, _: [(drive[0] + feedback[0]).relu()], 1, 1),
}
