"""The names under which classes of settings are stored.

Each class of ours states its kind, so renaming it changes no file and no random draw. A user's class may state one too,
and otherwise goes by its class name. Where that is also the kind of one of ours, the bare name means ours, and the
user's is stored with ``USER`` in front.
"""

import difflib
from collections.abc import Iterator

USER = "user."

_ours: list[tuple[str, type]] = []
_users: dict[str, type] = {}


def is_ours(cls: type) -> bool:
    """Whether this package defines ``cls``."""
    return cls.__module__.startswith("crossbar_sim.")


def register(cls: type, kind: str) -> None:
    """Make ``cls`` known as ``kind``. A user's class replaces an earlier one of theirs, as a notebook's cell does."""
    if is_ours(cls):
        _ours.append((kind, cls))
    else:
        _users[kind] = cls


def stored_name(cls: type, kind: str) -> str:
    """What a file calls ``cls``, whose kind is ``kind``."""
    taken = not is_ours(cls) and any(kind == ours for ours, _ in _ours)
    return USER + kind if taken else kind


def _names() -> Iterator[tuple[str, type]]:
    for kind, cls in _users.items():
        yield kind, cls
        yield USER + kind, cls
    yield from _ours


def subclasses(*bases: type) -> dict[str, type]:
    """Each name that stands for a subclass of one of ``bases``, with that class."""
    return {name: cls for name, cls in _names() if issubclass(cls, bases)}


def find(name: object, *bases: type) -> type:
    """The subclass of one of ``bases`` that a file calls ``name``, in any letter case. No code is imported."""
    known = subclasses(*bases)
    if str(name) in known:
        return known[str(name)]
    alike = [one for one in known if one.casefold() == str(name).casefold()]
    if len(alike) == 1:
        return known[alike[0]]
    expected = {one.casefold(): one for one in sorted(known) if not one.startswith(USER)}
    close = alike or [expected[one] for one in difflib.get_close_matches(str(name).casefold(), expected, cutoff=0.7)]
    advice = f"did you mean {' or '.join(close)}?" if close else f"expected one of {list(expected.values())}."
    raise ValueError(f"unknown kind {name!r}: {advice} Import your own classes first")
