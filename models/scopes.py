"""Running a model's own methods so that a chip can watch their products, and hide its layout from them.

Watching slows every operation. So a method is watched only in its first call, when its code names a stored matrix, and
once it has been seen to multiply by one.
"""

import threading
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from torch import nn

from crossbar_sim import pickles
from crossbar_sim.models import channels_last, closures, convolutions, digital, inspection, wrapping
from crossbar_sim.models.origins import is_matrix, slots
from crossbar_sim.models.plan import Plan
from crossbar_sim.models.routing import Routing
from crossbar_sim.models.watch import WATCH, Watch
from crossbar_sim.models.wrapping import SCOPE
from crossbar_sim.support import storage


class _Thread(threading.local):
    routing: Routing | None = None


_thread = _Thread()


class Scope:
    """What one module's wrapped methods need to know.

    Attributes
    ----------
    prefix
        The module's name within the chip.
    always
        The methods that are watched in every call.
    convolves
        Whether the module holds a convolution.
    """

    def __init__(self, watch: Watch, prefix: str, always: frozenset[str], convolves: bool) -> None:
        self.watch = watch
        self.prefix = prefix
        self.always = always
        self.convolves = convolves
        self._seen: set[bool] = set()  # the values of ``training`` in which ``forward`` has been watched

    def run(self, module: nn.Module, method: str, call: Callable[[], Any]) -> Any:
        """Make a call of one of the module's methods."""
        watch = self.watch
        name = f"{self.prefix}.{method}" if self.prefix else method
        first = method == "forward" and module.training not in self._seen
        hides = self.convolves and not channels_last.is_hiding()
        if not (first or method in self.always or watch.observer or name in watch.findings.methods or _thread.routing):
            if not hides:
                return call()
            with channels_last.Hiding():
                return call()

        with ExitStack() as stack:
            if hides:
                stack.enter_context(channels_last.Hiding())
            routing = _thread.routing
            if routing is None or routing.watch is not watch:
                stack.callback(setattr, _thread, "routing", routing)
                routing = _thread.routing = Routing(watch)
                watch.begin(module, self.prefix, survey=first)
                stack.callback(watch.end)
                stack.enter_context(routing)
            routing.callers.append((name, module))
            stack.callback(routing.callers.pop)
            routing.own_matrix.pop(module, None)
            result = call()
        if first:
            self._seen.add(module.training)
            if not self.prefix:
                digital.note_unseen(watch)
        return result

    def __reduce__(self) -> tuple[Any, ...]:
        return pickles.restore, ("scope", storage.FORMAT, self.watch, self.prefix, self.always, self.convolves)


def unpickle_scope(version: int, *arguments: Any) -> Scope:
    storage.check_format(version)
    return Scope(*arguments)


def attach(chip: nn.Module, plan: Plan | None) -> Watch:
    """Give ``chip`` a watch, and wrap each method that may need it."""
    watch = vars(chip)[WATCH] = Watch(plan, {slot.name for slot in slots(chip) if slot.is_attribute})
    watch.root = chip
    has_code = any(map(inspection.has_own_code, chip.modules()))
    hiding: set[str] = set()  # the modules within which the layout is hidden
    for prefix, module in chip.named_modules():
        matrices = {slot.key for slot in slots(module) if is_matrix(slot.tensor)}
        convolves = any(isinstance(inner, convolutions.Sliding) for inner in module.modules())
        functions = {
            name for name, value in vars(module).items() if name == "forward" or closures.refers_to(value, chip)
        }
        methods = inspection.methods_that_name(type(module), matrices)
        always = frozenset(functions | methods)
        outermost = module is chip and has_code
        chains = convolves and isinstance(module, nn.Sequential) and prefix.rpartition(".")[0] not in hiding
        if outermost or chains or (matrices and inspection.has_own_code(module)):
            methods.add("forward")
        if convolves and ("forward" in methods or prefix.rpartition(".")[0] in hiding):
            hiding.add(prefix)
        if methods or functions:
            vars(module)[SCOPE] = Scope(watch, prefix, always, convolves)
            vars(module).update({name: wrapping.OwnFunction(module, name, vars(module)[name]) for name in functions})
        if methods:
            wrapping.wrap(module, frozenset(methods))
    return watch


def watches(chip: nn.Module) -> list[Watch]:
    """The watch of a chip. A part of a chip may have that of the whole, and a model made of chips has several."""
    found: dict[Watch, None] = {}
    for module in chip.modules():
        wrapping.claim_root(module)
        if scope := vars(module).get(SCOPE):
            found[scope.watch] = None
        if watch := vars(module).get(WATCH):
            found[watch] = None
    return list(found)


def adopt_old_pickle(chip: nn.Module, *_: Any) -> None:
    """A chip in a pickle of release 0.1.0 has no watch, but has this as a forward hook. It gives the chip one."""
    for key in [key for key, hook in chip._forward_hooks.items() if hook is adopt_old_pickle]:
        del chip._forward_hooks[key]
    for module in chip.modules():
        if vars(module).pop(WATCH, None):  # a subclass that could not wait for this
            module.__class__ = type(module).__bases__[0]
    attach(chip, None)
