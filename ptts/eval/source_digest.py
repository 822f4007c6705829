"""A digest of a user's plug-in: of its module, and of the user's other modules that it imports."""

import ast
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256
from pathlib import Path


def source_digest(module: str) -> str | None:
    """None for a module without a file. Installed libraries that it imports are not read."""
    if not (file := getattr(sys.modules.get(module), "__file__", None)):
        return None
    first = Path(file)
    root = first.parents[module.count(".") + (first.stem == "__init__")]
    libraries = {Path(sysconfig.get_path(kind)) for kind in ("stdlib", "purelib", "platlib")}
    folders = dict.fromkeys([root, *(Path(each).absolute() for each in sys.path)])
    own = [each for each in folders if each not in libraries and not each.match("*-packages")]
    sources: dict[Path, bytes] = {}
    unread = [(root, first)]
    while unread:
        folder, path = unread.pop()
        if path in sources or not path.is_file():
            continue
        sources[path] = path.read_bytes()
        for parts in _imports(sources[path], path.relative_to(folder).parts[:-1]):
            is_within = parts[0] == module.partition(".")[0]
            for each in [root] if is_within else own if parts[0] != "ptts" else []:
                unread += [(each, file) for file in _files(each, parts)]
    digests = b"".join(sha256(sources[path]).digest() for path in sorted(sources))
    return f"sha256 {sha256(digests).hexdigest()[:32]}" if sources else None


def _imports(source: bytes, package: tuple[str, ...]) -> Iterator[list[str]]:
    with suppress(SyntaxError, ValueError):  # as for a compiled module
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                yield from (each.name.split(".") for each in node.names)
            elif isinstance(node, ast.ImportFrom):
                base = package[: len(package) - node.level + 1] if node.level else ()
                named = node.module.split(".") if node.module else []
                yield from ([*base, *named, each.name] for each in node.names)


def _files(root: Path, parts: list[str]) -> Iterator[Path]:
    for depth in range(len(parts)):
        folder = root.joinpath(*parts[:depth])
        yield from (folder / f"{parts[depth]}.py", folder / parts[depth] / "__init__.py")
