"""A checksum of all that defines a Python environment, so that a sweep reuses only its own runs.

Pickling would not do: it knows a function by its name alone, and its bytes depend on the order
of sets. Any doubt here must change the checksum, which costs a rerun and never a wrong result.
"""

from __future__ import annotations

import copyreg
import dis
import hashlib
import inspect
import sys
import sysconfig
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, cached_property, partial
from pathlib import Path
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

_ATOMS = (type(None), bool, int, float, complex, str)
_LONGEST_ARGUMENT = 24
#: How far into an environment's own parts, such as its simulator, attributes are taken one by one.
_DEPTH = 3


def fingerprint(first: Any, make: Callable[[], Any] | None) -> str | None:
    """What tells the environment `first`, which `make` made, from every other, in this process
    and in the next. None if some part of it cannot be examined."""
    try:
        layers = _layers(first)
        state = [vars(layer) for layer in layers] if make is None else _constants(make)
        checksum = _checksum((make, [type(layer) for layer in layers], state))
    except Exception:
        return None
    return f"{_call(make)} #{checksum[:12]}".strip()


def _layers(env: Any) -> list[Any]:
    """The environment and those that it wraps."""
    inner = getattr(env, "env", None)
    return [env, *_layers(inner)] if hasattr(inner, "step") else [env]


def _constants(make: Callable[[], Any]) -> list[tuple[str, str]]:
    """The attributes on which two new copies agree, such as what they have read from a file."""

    def attributes() -> list[tuple[str, str]]:
        env = make()
        spec = getattr(env, "spec", None)
        # A spec holds the arguments of installed classes.
        own = [it for it in _layers(env) if not (spec and _is_installed(type(it).__module__))]
        found = [attribute for holder in [spec, *own] for attribute in _attributes(holder, _DEPTH)]
        getattr(env, "close", lambda: None)()
        return found

    one, other = attributes(), set(attributes())
    return [attribute for attribute in one if attribute in other]


def _attributes(holder: object, depth: int) -> Iterator[tuple[str, str]]:
    """Each has its own checksum, so that a random or unreadable one hides no other."""
    left_out = {"env", *_assigned(type(holder))}
    for name, value in getattr(holder, "__dict__", {}).items():
        if name not in left_out:
            with suppress(Exception):
                yield name, _checksum(value)
            if depth and not _is_installed(type(value).__module__):
                yield from _attributes(value, depth - 1)


def _assigned(kind: type) -> set[str]:
    """The attributes that an episode sets. Drawn at random, they could agree by chance."""
    methods = [getattr(kind, name, None) for name in ("reset", "step")]
    codes = [method.__code__ for method in methods if isinstance(method, FunctionType)]
    steps = (step for code in codes for step in dis.get_instructions(code))
    return {step.argval for step in steps if step.opname == "STORE_ATTR"}


def _call(make: Any) -> str:
    """A partial's arguments, for a reader to know it by."""
    if not isinstance(make, partial):
        return ""

    def is_plain(value: object) -> bool:
        return type(value) in _ATOMS and len(repr(value)) <= _LONGEST_ARGUMENT

    words = [repr(value) for value in make.args if is_plain(value)]
    keywords = [it for it in make.keywords.items() if it[0] != "disable_env_checker"]
    return ", ".join(words + [f"{name}={value!r}" for name, value in keywords if is_plain(value)])


def _checksum(thing: object, seen: dict[int, tuple[int, object]] | None = None) -> str:
    digest, visited = hashlib.sha256(), dict(seen or {})
    pending = [thing]
    while pending:
        item = pending.pop()
        kind = type(item)
        if kind in _ATOMS:
            digest.update(f"{item!a};".encode())
        elif type(item) is bytes:
            digest.update(b"bytes %d;" % len(item))
            digest.update(item)
        elif id(item) in visited:
            digest.update(b"again %d;" % visited[id(item)][0])
        else:
            if kind is not tuple:
                # Holding the item keeps its id from passing to another.
                visited[id(item)] = len(visited), item
            parts = _parts(item, visited)
            digest.update(f"{kind.__qualname__} {len(parts)};".encode())
            pending += parts
    return digest.hexdigest()


def _parts(thing: Any, seen: dict[int, tuple[int, object]]) -> list[object]:
    """What `thing` consists of. Installed code is known by its name and its release."""
    kind = type(thing)
    if kind in (list, tuple):
        return list(thing)
    if kind in (dict, MappingProxyType):
        return list(thing.items())
    if kind in (set, frozenset):
        return [*sorted(_checksum(member, seen) for member in thing)]
    if isinstance(thing, ModuleType):
        return [thing.__name__, _is_installed(thing.__name__) or _members(thing)]
    if isinstance(thing, type):
        if _is_installed(thing.__module__):
            return [thing.__qualname__, _release(thing.__module__)]
        return [thing.__qualname__, thing.__bases__, _members(thing)]
    if name := _installed_name(thing):
        return [name[1], _release(name[0])]
    if isinstance(thing, FunctionType):
        cells = [cell.cell_contents for cell in thing.__closure__ or ()]
        given = thing.__defaults__, thing.__kwdefaults__, vars(thing)
        return [thing.__code__, cells, given, _globals(thing)]
    if isinstance(thing, CodeType):
        handlers = getattr(thing, "co_exceptiontable", None)
        return [thing.co_code, thing.co_consts, thing.co_names, thing.co_varnames, handlers]
    if isinstance(thing, property):
        return [thing.fget, thing.fset]
    if isinstance(thing, cached_property):
        return [thing.func]
    if isinstance(thing, staticmethod | classmethod) or hasattr(kind, "cache_info"):
        return [thing.__wrapped__]
    reducer = copyreg.dispatch_table.get(kind)
    reduced = reducer(thing) if reducer else thing.__reduce_ex__(4)
    if isinstance(reduced, str):
        return [reduced]
    return [list(part) if isinstance(part, Iterator) else part for part in reduced]


def _members(holder: type | ModuleType) -> list[tuple[str, object]]:
    """What a class or a module defines, without Python's own records of it."""
    return [
        (name, member)
        for name, member in vars(holder).items()
        if isinstance(member, FunctionType) or not name.startswith(("__", "_abc_"))
    ]


def _globals(function: FunctionType) -> list[object]:
    """The globals that the user's `function` names, and what it names in the user's modules."""
    scope = function.__globals__
    if _is_installed(scope.get("__name__", "")):
        return []
    steps = [step for code in _codes(function.__code__) for step in dis.get_instructions(code)]
    names = dict.fromkeys(step.argval for step in steps if step.opcode in dis.hasname)
    loaded = {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    found: list[object] = [(it, scope[it]) for it in names if it in loaded and it in scope]
    for name in dict.fromkeys(step.argval for step in steps if step.opname == "IMPORT_NAME"):
        modules = (name, f"{scope.get('__package__')}.{name}")
        found += [sys.modules[it] for it in modules if it in sys.modules and not _is_installed(it)]
    return found


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _installed_name(thing: Any) -> tuple[str, str] | None:
    """The installed module that has the function `thing`, and its name there. The methods of a
    hidden object count too, such as `random.randint`."""
    if not inspect.isroutine(thing):
        return None
    name, owner = getattr(thing, "__name__", ""), type(getattr(thing, "__self__", None))
    for module in (getattr(thing, "__module__", None) or "", owner.__module__):
        if _is_installed(module) and getattr(sys.modules[module], name, None) is thing:
            return module, name
    return None


def _is_installed(module: str) -> bool:
    if module == "__main__" or module not in sys.modules:
        return False
    # A folder without `__init__.py` has only a path, and a built-in module has neither.
    found = vars(sys.modules[module])
    place = found.get("__file__") or next(iter(found.get("__path__", ())), None)
    return place is None or module.partition(".")[0] == "valiter" or _is_library(place)


@cache
def _is_library(place: str) -> bool:
    folders = {"site-packages", "dist-packages"} & set(Path(place).parts)
    return bool(folders) or Path(place).is_relative_to(sysconfig.get_path("stdlib"))


@cache
def _release(module: str) -> tuple[str, str, str | None]:
    """The file counts too, for a package of one's own is often reinstalled under one version."""
    package, file = module.partition(".")[0], getattr(sys.modules[module], "__file__", None)
    if package in sys.stdlib_module_names or package == "valiter":
        return module, "", None
    version, source = str(getattr(sys.modules.get(package), "__version__", "")), None
    if file and file.endswith(".py"):
        with suppress(OSError):
            source = hashlib.sha256(Path(file).read_bytes()).hexdigest()
    return module, version, source
