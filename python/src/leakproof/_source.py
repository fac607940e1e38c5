"""The source that a repro is made of: the file that defines the operations, without leakproof.

`src/ffi/repro.rs` adds the calls of a finding's trace.
"""

import ast
import functools
import inspect
import os
import platform
import sys
import types
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from ._declare import Declaration, Operation
from ._hints import layers
from ._marks import unmarked
from ._values import Choice

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


def spec(declared: Declaration) -> dict[str, Any]:
    """Raises a ValueError that says why no script can make these calls."""
    home = _home([operation.written or operation.function for operation in declared.operations])
    callees = [_expression(operation.written or operation.function, home) for operation in declared.operations]
    gauges = [_expression(gauge, home) for gauge in declared.gauges.values()]
    statements = _without_leakproof(ast.parse(inspect.getsource(home)).body)
    defined = {name for statement in statements for name in _bound(statement)}
    for callee in callees + gauges:
        for name in _names(ast.parse(callee)) - defined - {"__import__"}:
            raise ValueError(f"`{name}` uses leakproof, or is not defined at the top level of its file")
    always = _needed(statements, [ast.parse(gauge) for gauge in gauges])
    needs = [
        _needed(statements, [ast.parse(text) for text in [callee, *_labels(operation)]])
        for callee, operation in zip(callees, declared.operations, strict=True)
    ]
    pieces = [
        {"text": ast.unparse(it), "for": None if it in always else [at for at, need in enumerate(needs) if it in need]}
        for it in statements
    ]
    files = _files(home, set(always).union(*needs))
    if any("__file__" in _names(it) for it in statements) and all(name.endswith(".py") for name in files):
        text = f"__file__ = {inspect.getfile(home)!r}  # The files that are found from here were not copied."
        pieces.insert(0, {"text": text, "for": None})
    return {
        "name": Path(inspect.getfile(home)).stem,
        "versions": _versions(statements),
        "pieces": pieces,
        "calls": [_call(callee, operation) for callee, operation in zip(callees, declared.operations, strict=True)],
        "gauges": gauges,
        "files": files,
    }


def _home(functions: list[Any]) -> types.ModuleType:
    """The first module of the user's own that defines an operation."""
    names = (layer.__globals__.get("__name__") for it in functions for layer in layers(it) if inspect.isfunction(layer))
    modules = (sys.modules.get(name or "") for name in names if name and not name.startswith("leakproof."))
    home = next((module for module in modules if module and _own_file(module)), sys.modules["__main__"])
    if _own_file(home) is None:
        raise ValueError("the operations are not defined in a file")
    return home


def _own_file(module: types.ModuleType) -> Path | None:
    file = Path(vars(module).get("__file__") or "").absolute()
    is_installed = file.is_relative_to(Path(os.__file__).parent) or {"site-packages", "dist-packages"} & set(file.parts)
    return file if file.is_file() and not is_installed else None


def _expression(function: Any, home: types.ModuleType) -> str:
    """What a script writes for a callable, after the source of `home`."""
    function = unmarked(function)
    for name, value in vars(home).items():
        if value is function or inspect.isfunction(value) and unmarked(value) is function:
            return name
    if isinstance(function, functools.partial):
        named = [f"{name}={_literal(value, name)}" for name, value in function.keywords.items()]
        inner, values = _expression(function.func, home), [_literal(it, "an argument") for it in function.args] + named
        return f"__import__('functools').partial({', '.join([inner, *values])})" if values else inner
    module, name = getattr(function, "__module__", None), getattr(function, "__qualname__", "")
    found = functools.reduce(lambda it, part: getattr(it, part, None), name.split("."), sys.modules.get(module or ""))
    if found is None or unmarked(found) != function:  # type: ignore[arg-type]
        raise ValueError(f"`{name or function}` is not defined at the top level of a file, or of a class there")
    return name if module == home.__name__ else f"__import__({module!r}, fromlist=['']).{name}"


def _literal(value: object, name: str) -> str:
    try:
        if ast.literal_eval(repr(value)) == value and type(value) not in (list, dict, set):
            return repr(value)
    except (ValueError, SyntaxError):
        pass
    raise ValueError(f"`{name}` is a {type(value).__name__} that was made outside the operation")


def _call(callee: str, operation: Operation) -> dict[str, Any]:
    outermost = next(layers(operation.function))
    # What `contextlib.contextmanager` returns has its generator in `gen`.
    is_manager = getattr(outermost, "__globals__", {}).get("__name__") == "contextlib"
    return {
        "callee": callee,
        "keywords": [each.name if each.is_keyword else None for each in operation.inputs],
        "generator": (".gen" if is_manager else "") if operation.yields else None,
    }


def _labels(operation: Operation) -> Iterator[str]:
    for each in operation.inputs:
        if isinstance(each.source, Choice):
            yield from each.source.spec(each.name)["choice"]["labels"]


def _names(node: ast.AST) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Load)}


def _bound(statement: ast.stmt) -> set[str]:
    """The global names that a statement at the top level defines."""
    if isinstance(statement, Definition):
        return {statement.name}
    names = set()
    for node in ast.walk(statement):
        if isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
        elif isinstance(node, Definition):
            names.add(node.name)
    return names


def _without_leakproof(statements: list[ast.stmt]) -> list[ast.stmt]:
    """Takes out its imports, its marks, and every statement that would need them. A script's main part goes too."""
    gone = {"leakproof"}
    kept: list[ast.stmt] = []
    for statement in statements:
        if isinstance(statement, ast.Import):
            gone |= {alias.asname for alias in statement.names if alias.name == "leakproof" and alias.asname}
            statement.names = [alias for alias in statement.names if alias.name != "leakproof"]
            kept += [statement] * bool(statement.names)
            continue
        for node in ast.walk(statement):
            _unmark(node, gone)
        is_import = isinstance(statement, ast.ImportFrom) and statement.module == "leakproof"
        is_main = isinstance(statement, ast.If) and "__name__" in _names(statement.test)
        if is_import or is_main or _names(statement) & gone:
            gone |= _bound(statement) - {name for earlier in kept for name in _bound(earlier)}
        elif not (isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)):
            kept.append(statement)
    return kept


def _unmark(node: ast.AST, gone: set[str]) -> None:
    if isinstance(node, Definition):
        is_mark = [bool(_names(it) & gone) or ast.unparse(it).startswith("pytest.mark.") for it in node.decorator_list]
        node.decorator_list = [it for it, goes in zip(node.decorator_list, is_mark, strict=True) if not goes]
    if isinstance(node, ast.FunctionDef) and node.returns and _names(node.returns) & gone:
        node.returns = None
    if isinstance(node, ast.arg) and node.annotation and _names(node.annotation) & gone:
        node.annotation = None


def _needed(statements: list[ast.stmt], users: list[ast.AST]) -> set[ast.stmt]:
    """The statements that `users` need. Any that may have an effect of its own is needed anyway."""

    def is_optional(statement: ast.stmt) -> bool:
        if isinstance(statement, Definition):
            return all("pytest" in _names(it) for it in statement.decorator_list) or statement.name[:1] != "_"
        return bool(_bound(statement) & {"pytest", "pytestmark"})

    needed = {statement for statement in statements if not is_optional(statement)}
    names = set().union(*map(_names, [*users, *needed]))
    while more := {statement for statement in statements if _bound(statement) & names} - needed:
        needed |= more
        names = names.union(*map(_names, more))
    return needed


def _imported(statements: Iterable[ast.AST]) -> set[str]:
    nodes = [node for statement in statements for node in ast.walk(statement)]
    plain = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    froms = [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom) and not node.level]
    return {name.partition(".")[0] for name in plain + froms}


def _versions(statements: list[ast.stmt]) -> str:
    names = sorted(_imported(statements) - sys.stdlib_module_names - {"pytest"})
    versions = {name: getattr(sys.modules.get(name), "__version__", None) for name in names}
    return ", ".join([f"Python {platform.python_version()}", *(f"{n} {v}" for n, v in versions.items() if v)])


def _files(home: types.ModuleType, statements: set[ast.stmt]) -> dict[str, str]:
    """The files beside `home` that the statements import or name, by their paths in the repro."""
    folder = Path(inspect.getfile(home)).absolute().parent
    files: dict[Path, Path] = {}
    trees: list[ast.AST] = [*statements]
    for tree in trees:
        packages = _imported([tree])
        for name, module in list(sys.modules.items()):
            file = _own_file(module) if name.partition(".")[0] in packages and module is not home else None
            if file and file.is_relative_to(folder) and file.relative_to(folder) not in files:
                files[file.relative_to(folder)] = file
                trees += [ast.parse(file.read_bytes())] if file.suffix == ".py" else []
        texts = (node.value for node in ast.walk(tree) if isinstance(node, ast.Constant))
        for path in (Path(text) for text in texts if isinstance(text, str) and "." in text):
            is_inside = not path.is_absolute() and not any(part.startswith(".") for part in path.parts)
            for start in (Path.cwd(), folder):
                if is_inside and os.path.isfile(start / path):
                    files[path] = start / path
    return {str(path): str(file) for path, file in files.items()}
