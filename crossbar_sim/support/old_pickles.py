"""The migration for pickles of release 0.1.0, which name classes by the modules that held them then.

Pickle imports such a module and looks the name up in it. This file answers for the names that have moved since. The
classes that changed their attributes convert those in ``__setstate__``, which newer pickles never call.
"""

import pkgutil
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# The classes of each module of that release that are now imported from ``crossbar_sim`` itself.
_PUBLIC = {
    "calibration": ["Calibration"],
    "convolution": ["Convolution"],
    "costs": ["UnitCosts"],
    "levels": ["MeasuredLevels"],
    "statistical": ["GenericDevice", "MiloRRAM", "PCM", "WanRRAM"],
    "vteam": ["VTEAM"],
    "windows": ["Biolek", "Joglekar", "Kvatinsky", "Prodromakis"],
    "writing": ["WriteVerify"],
}
_MOVED = {f"crossbar_sim.{old}": {name: f"crossbar_sim:{name}" for name in names} for old, names in _PUBLIC.items()}
_MOVED["crossbar_sim.vteam"]["Response"] = "crossbar_sim.devices.switching:Response"
_MOVED["crossbar_sim.writing"]["WriteResult"] = "crossbar_sim.devices.write_verify:WriteResult"
_MOVED["crossbar_sim.costs"]["Costs"] = "crossbar_sim.analysis.costs:Costs"
_MOVED["crossbar_sim.studies.runner"] = {"Failure": "crossbar_sim.runs.failure:Failure"}
_MOVED["crossbar_sim.programming"] = {
    "Programmed": "crossbar_sim.programming.stored:OldProgrammed",
    "WriteSummary": "crossbar_sim.programming.writing:WriteSummary",
}
_MOVED["crossbar_sim.models.registry"] = {"_blank": "crossbar_sim.models.registry:blank_layer"}
_MOVED["crossbar_sim.models.channels_last"] = {"release_outputs": "crossbar_sim.models.scopes:adopt_old_pickle"}


def names_of(module: str) -> Callable[[str], Any]:
    """A module-level ``__getattr__`` that gives what old pickles look for in ``module``."""

    def look_up(name: str) -> Any:
        if name not in _MOVED[module]:
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        return pkgutil.resolve_name(_MOVED[module][name])

    return look_up


class _Importer:
    """Python asks this last, so it stands in only for the modules that are gone."""

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in _MOVED else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return ModuleType(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = names_of(module.__name__)


def install() -> None:
    """Let old pickles open from now on."""
    sys.meta_path.append(_Importer())
