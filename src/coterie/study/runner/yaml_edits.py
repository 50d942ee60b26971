"""Changing entries in a YAML file that is also the user's.

Loading a file and saving it again would re-indent the user's entries and move their comments. So
only the lines of the entries that change are rewritten, and every other byte stays as it was.
"""

import io
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, MappingNode, Node, ScalarNode
from ruamel.yaml.comments import CommentedMap, CommentedSeq

from coterie.study.artifacts.formats import write
from coterie.study.settings import parse_yaml


def read_yaml(path: Path) -> dict[str, Any]:
    """The content of a YAML file, which is empty if there is no such file."""
    return parse_yaml(read_text(path), path)


def read_text(path: Path) -> str:
    """The text of a file with its own line ends, which is empty if there is no such file."""
    return path.read_bytes().decode() if path.exists() else ""


def replace_file(path: Path, content: bytes) -> None:
    """Write a user's file in one move. A link stays a link, and the permissions stay too."""
    path = path.resolve()
    mode = path.stat().st_mode if path.exists() else None
    write(path, content)
    if mode is not None:
        path.chmod(mode)


def edited_yaml(path: Path, wanted: Mapping[str, Any]) -> bytes | None:
    """The bytes that give the file the `wanted` content, or None if it has that already."""
    text = read_text(path)
    content = parse_yaml(text, path)
    if content == wanted:
        return None
    newline = "\r\n" if "\r\n" in text else "\n"
    if text and not text.endswith("\n"):
        text += newline
    lines = re.findall(r".*\n", text)  # `splitlines` would also split at a form feed
    root = YAML(typ="safe", pure=True).compose(text)
    if root is None:  # the file holds only comments
        lines += _dumped(wanted, 0, newline)
    elif _is_block(root):
        end = root.end_mark.line + (root.end_mark.column > 0)  # the line after its last
        _edit(lines, root, end, content, wanted, newline)
    else:
        lines[root.start_mark.line : root.end_mark.line + 1] = _dumped(wanted, 0, newline)
    edited = "".join(lines)
    with suppress(ValueError):
        if parse_yaml(edited, path) == wanted:
            return edited.encode()
    raise ValueError(
        f"can't change coterie's entries in {path} without changing yours. "
        "Write out any anchors (& and *) that tie them together."
    )


def on_one_line(values: list[Any] | dict[str, Any]) -> Any:
    """The same list or dict, marked to be written in brackets."""
    styled = CommentedSeq(values) if isinstance(values, list) else CommentedMap(values)
    styled.fa.set_flow_style()
    return styled


def _edit(
    lines: list[str],
    mapping: MappingNode,
    end: int,
    content: Mapping[str, Any],
    wanted: Mapping[str, Any],
    newline: str,
) -> None:
    """Edit the lines of a mapping, which ends before line `end`, from its `content` to `wanted`.

    It works from the last entry to the first, so that the line numbers still to be used hold.
    """
    indent = mapping.value[0][0].start_mark.column
    written = [key.value for key, _ in mapping.value]  # `content` also has keys merged in by <<
    added: dict[str, dict[str, Any]] = {}  # by the entry that they follow
    previous = written[0]
    for name, value in wanted.items():
        if name in written:
            previous = name
        elif name not in content or content[name] != value:
            added.setdefault(previous, {})[name] = value

    for key, node in reversed(mapping.value):
        name, start = key.value, key.start_mark.line
        while _is_between_entries(lines[end - 1], indent):
            end -= 1
        if name in added:
            lines[end:end] = _dumped(added[name], indent, newline)
        if name in content and name not in wanted:
            del lines[start:end]
        elif name in content and (value := wanted[name]) != content[name]:
            # The node of an alias starts earlier, at its anchor.
            is_nested = _is_block(node) and node.start_mark.line > start
            if is_nested and isinstance(value, Mapping) and value:
                _edit(lines, node, end, content[name], value, newline)
            else:
                new = _dumped({name: value}, indent, newline)
                if isinstance(node, ScalarNode) and node.end_mark.line == start:
                    new[0] = new[0].rstrip() + lines[start][node.end_mark.column :]  # its comment
                lines[start:end] = new
        end = start


def _is_block(node: Node) -> bool:
    """Whether it is a mapping with a line for each entry, rather than one in braces."""
    return isinstance(node, MappingNode) and not node.flow_style


def _is_between_entries(line: str, indent: int) -> bool:
    """Whether it is blank, or a comment that starts no further right than the keys do."""
    return not line.strip() or line[: indent + 1].lstrip().startswith("#")


def _dumped(content: Mapping[str, Any], indent: int, newline: str) -> list[str]:
    writer = YAML()
    writer.width = 200
    writer.indent(mapping=2, sequence=4, offset=2)
    writer.representer.ignore_aliases = lambda _: True
    writer.representer.add_representer(
        type(None), lambda dumper, _: dumper.represent_scalar("tag:yaml.org,2002:null", "null")
    )
    writer.dump(dict(content), buffer := io.StringIO())
    return [" " * indent + line + newline for line in buffer.getvalue().splitlines()]
