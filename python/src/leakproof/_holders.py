"""Says who holds a leaked object, as an expression such as `app.CACHE['k'].session`."""

import collections
import gc
import itertools
import sys
import types
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypedDict

LONGEST_KEY = 60
MOST_STEPS = 12


class Clues(TypedDict):
    """Objects by their ids."""

    # Those that seem to hold one another on the way to a leak, outermost first.
    way: list[int]
    # Some that have leaked.
    samples: list[int]


class Named(TypedDict):
    # Which object of the way it is. None if it is the container of the samples.
    position: int | None
    root: str
    expression: str


# For the id of each object that has been reached: the object, and the id of the one that it was reached through.
Found = dict[int, tuple[object, int]]


def name(
    all_clues: Sequence[Clues], handles: Mapping[str, object], variables: Mapping[str, object]
) -> list[Named | None]:
    # A module is listed when its import ends, so the one that defines an object comes before those that import it.
    # The script is listed first, and `multiprocessing` lists it a second time.
    listed = (item for item in sys.modules.items() if item[0] != "__mp_main__")
    modules = sorted(listed, key=lambda item: item[0] == "__main__")
    roots = [
        *((name, name, value) for name, value in handles.items()),
        *((f"the module {name}", name, module) for name, module in modules),
        *((f"the variable {name}", name, value) for name, value in variables.items()),
    ]
    names = {id(value): (root, name) for root, name, value in reversed(roots)}
    wanted = {each for clues in all_clues for each in clues["samples"] + clues["way"][-1:]}
    # A collection would run the subject's finalisers.
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        found = _search([value for _, _, value in roots], wanted)
    finally:
        if was_enabled:
            gc.enable()

    def named(clues: Clues) -> Named | None:
        position, chain = None, _container(found, clues["samples"])
        if not chain:
            position, chain = _innermost(found, clues["way"])
        if not chain:
            return None
        root, start = names[id(chain[0])]
        return {"position": position, "root": root, "expression": start + _steps(chain)}

    return [named(clues) for clues in all_clues]


def _container(found: Found, samples: list[int]) -> list[object]:
    """The way to the last object that all the samples are reached through."""
    chains = [_chain(found, sample) for sample in samples if sample in found]
    shared = itertools.takewhile(lambda links: all(link is links[0] for link in links), zip(*chains, strict=False))
    chain = [links[0] for links in shared] if len(chains) > 1 else []
    is_only_a_module = len(chain) <= 2 and any(issubclass(type(link), types.ModuleType) for link in chain[:1])
    return [] if is_only_a_module else chain


def _innermost(found: Found, way: list[int]) -> tuple[int | None, list[object]]:
    for position in reversed(range(len(way))):
        # One of these was taken for a holder because of a stale word in it.
        if way[position] in found and type(found[way[position]][0]) not in (str, bytes, int, types.CodeType):
            return position, _chain(found, way[position])
    return None, []


def _search(roots: list[object], wanted: set[int]) -> Found:
    """Breadth first, so that each way is the shortest."""
    found: Found = {id(root): (root, 0) for root in roots}
    level = roots
    while level and not wanted <= found.keys():
        parents, level = level, []
        for parent in parents:
            for child in gc.get_referents(parent):
                if id(child) not in found:
                    found[id(child)] = child, id(parent)
                    level.append(child)
    return found


def _chain(found: Found, last: int) -> list[object]:
    chain = []
    while last:
        value, last = found[last]
        chain.append(value)
    return chain[::-1]


def _steps(chain: list[object]) -> str:
    """As much of the way as can be written. What holds its objects in private, as a set does, ends it."""
    steps: list[str] = []
    is_namespace = False
    for parent, child in zip(chain, chain[1 : MOST_STEPS + 1], strict=False):
        if child is _namespace(parent):
            is_namespace = True
            continue
        step = next((step for step, value in _members(parent, is_namespace) if value is child), None)
        if step is None:
            break
        steps.append(step)
        is_namespace = False
    return "".join(steps)


def _namespace(value: object) -> dict[Any, object] | None:
    """Its `__dict__`, found without running any code of the subject's."""
    for owner in type(value).__mro__:
        descriptor = vars(owner).get("__dict__")
        if isinstance(descriptor, (types.GetSetDescriptorType, types.MemberDescriptorType)):
            names = descriptor.__get__(value)
            names = gc.get_referents(names)[0] if type(names) is types.MappingProxyType else names
            return names if type(names) is dict else None
    return None


def _members(value: Any, is_namespace: bool) -> Iterator[tuple[str, object]]:
    """What an object holds, each with the text that gets it from the object."""
    kind = type(value)
    if issubclass(kind, dict):
        for key, item in dict.items(value):
            yield f".{key}" if is_namespace and type(key) is str else f"[{_key(key)}]", item
    for key, item in (_namespace(value) or {}).items():
        yield f".{key}", item
    for owner in kind.__mro__:
        # An extension's getter may do anything, but a slot is only read.
        getters = (types.GetSetDescriptorType,) if owner.__module__ == "builtins" else ()
        for attribute, descriptor in vars(owner).items():
            if isinstance(descriptor, (types.MemberDescriptorType, *getters)):
                try:
                    yield f".{attribute}", descriptor.__get__(value)
                except (AttributeError, ValueError, TypeError):
                    continue  # It is not set.
        if owner in (list, tuple, collections.deque):
            yield from ((f"[{index}]", item) for index, item in enumerate(vars(owner)["__iter__"](value)))


def _key(key: object) -> str:
    def is_plain(value: object) -> bool:
        if type(value) is tuple:
            return all(map(is_plain, value))
        return type(value) in (str, bytes, float, bool, type(None)) or type(value) is int and abs(value) < 2**64

    return repr(key) if is_plain(key) and len(repr(key)) <= LONGEST_KEY else "..."
