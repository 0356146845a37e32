"""Which tensors of a running model are its stored matrices, or are computed from those alone.

A product is for a crossbar if one side is such a tensor. Everything else depends on the input, and is an *activation*.
"""

import weakref
from collections.abc import Iterator
from typing import Any, NamedTuple

from torch import Tensor, nn

# Operations that take a part of a tensor. Their arguments say which, and go into the name of that part's array.
_PARTS = {"__getitem__", "select", "narrow", "chunk", "split", "unbind", "tensor_split"}


class Origin(NamedTuple):
    """Where a tensor came from.

    Attributes
    ----------
    matrices
        The names of the stored matrices that went into it. There are none if only vectors and numbers did.
    learned
        Whether any of those is a parameter.
    size
        The number of their entries.
    steps
        The operations that made it. The same code gives the same steps in each forward pass.
    part
        Which part of the matrix it is, such as "[3]".
    mixed
        Whether activations went into it too, as in whole matrices that were chosen or perturbed for each sample.
    """

    matrices: tuple[str, ...] = ()
    learned: bool = False
    size: int = 0
    steps: tuple[str, ...] = ()
    part: str = ""
    mixed: bool = False

    def then(self, step: str, part: str = "") -> "Origin":
        """The origin of what ``step`` makes of this tensor."""
        return self._replace(steps=(*self.steps, step + part), part=self.part + part)


def joined(origins: list[Origin]) -> Origin:
    """The origin of a tensor that is computed from several."""
    leading = [origin for origin in origins if origin.matrices] or origins
    distinct = {origin.matrices: origin.size for origin in leading}
    return leading[0]._replace(
        matrices=tuple(dict.fromkeys(name for names in distinct for name in names)),
        learned=any(origin.learned for origin in leading),
        size=sum(distinct.values()),
        mixed=any(origin.mixed for origin in origins),
    )


def part_taken(operation: str, arguments: Any) -> str:
    """A label such as "[3, :64]" for an operation that takes a part, and otherwise ""."""

    def label(index: Any) -> str:
        if isinstance(index, slice):
            ends = ["" if end is None else label(end) for end in (index.start, index.stop, index.step)]
            return ":".join(ends if index.step else ends[:2])
        if isinstance(index, Tensor):
            return str(index.item()) if index.ndim == 0 else "indices"
        if isinstance(index, tuple | list):
            return ", ".join(map(label, index))
        return "..." if index is Ellipsis else str(index)

    return f"[{label(arguments)}]" if operation in _PARTS else ""


def is_matrix(x: Tensor | None) -> bool:
    return x is not None and x.ndim >= 2 and x.is_floating_point()


class Slot(NamedTuple):
    """A place in a module that holds a tensor. It does not keep that module alive."""

    name: str
    holder: weakref.ref[nn.Module]
    table: str  # the module's attribute that is the dictionary with ``key`` in it
    key: str

    @property
    def module(self) -> nn.Module | None:
        return self.holder()

    @property
    def tensor(self) -> Tensor | None:
        table = getattr(self.holder(), self.table, {})
        value = table[self.key] if self.key in table else None
        return value if isinstance(value, Tensor) else None

    @property
    def is_attribute(self) -> bool:
        """Whether it is neither a parameter nor a buffer."""
        return self.table == "__dict__"


def slots(model: nn.Module, prefix: str = "") -> Iterator[Slot]:
    """Every parameter, buffer and tensor attribute of ``model``. A shared one comes once for each holder."""
    for name, module in model.named_modules(prefix=prefix):
        for table in "_parameters", "_buffers", "__dict__":
            for key, value in list(getattr(module, table).items()):
                if isinstance(value, Tensor):
                    yield Slot(f"{name}.{key}".removeprefix("."), weakref.ref(module), table, key)


class Origins:
    """The origin of each tensor that has one, for as long as that tensor lives."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[weakref.ref[Tensor], Origin]] = {}

    def get(self, x: Any) -> Origin | None:
        entry = self._known.get(id(x))
        return entry[1] if entry and entry[0]() is x else None

    def set(self, x: Tensor, origin: Origin | None) -> None:
        known, key = self._known, id(x)
        if origin is None:
            known.pop(key, None)
        else:
            known[key] = weakref.ref(x, lambda _: known.pop(key, None)), origin

    def set_stored(self, x: Tensor, name: str) -> None:
        """Note that ``x`` is stored in the model under ``name``."""
        matrix = Origin(matrices=(name,), learned=isinstance(x, nn.Parameter), size=x.numel())
        self.set(x, matrix if is_matrix(x) else Origin())
