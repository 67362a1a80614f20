"""Changing the values of a YAML file without losing its comments."""

import io
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, CommentedMap, CommentedSeq
from ruamel.yaml.error import CommentMark
from ruamel.yaml.tokens import CommentToken

from vstory.core.files import write_text
from vstory.core.params import parse_yaml

_ORDERED = ("runs",)  # as the tables then are


def rewrite(path: Path, values: dict[str, Any]) -> None:
    yaml = YAML()
    yaml.width = 4096
    yaml.representer.add_representer(
        type(None), lambda dumper, _: dumper.represent_scalar("tag:yaml.org,2002:null", "null")
    )
    document = parse_yaml(path, yaml)
    _update(document, values)
    text = io.StringIO()
    yaml.dump(document, text)
    write_text(path, text.getvalue())


def _update(document: Any, values: dict[str, Any], in_order: bool = False) -> None:
    """Change only what differs, in place, since comments hang on the nodes that are there."""
    moves = list(document) != list(values) if in_order else set(document) != set(values)
    below = _take_comment_below(document) if moves else ""
    for key in [key for key in document if key not in values]:
        del document[key]
    for key, value in values.items():
        if value == {} and isinstance(document.get(key), dict) and document[key]:
            heading, document[key] = _take_comment_below(document[key]), _node(value)
            document[key].fa.set_flow_style()
            _put_comment_below(document, key, heading)
        elif isinstance(value, dict) and isinstance(document.get(key), dict):
            _update(document[key], value, in_order=key in _ORDERED)
        elif key not in document or document[key] != value:
            document[key] = _node(value)
        if in_order:
            document.move_to_end(key)
    if document:
        _put_comment_below(*_last_leaf(document), below)


def _put_comment_below(mapping: Any, key: str, below: str) -> None:
    if below:
        slot = mapping.ca.items.setdefault(key, [None] * 4)
        slot[2] = slot[2] or CommentToken("\n", CommentMark(0))
        slot[2].value += below


def _last_leaf(mapping: Any) -> tuple[Any, str]:
    key = list(mapping)[-1]
    inner = mapping[key]
    is_block = isinstance(inner, CommentedMap) and inner and not inner.fa.flow_style()
    return _last_leaf(inner) if is_block else (mapping, key)


def _take_comment_below(document: Any) -> str:
    """The next section's heading hangs on this one's last key, and must stay last."""
    if not document:
        return ""
    mapping, key = _last_leaf(document)
    token = mapping.ca.items.get(key, [None] * 4)[2]
    if token is None:
        return ""
    beside, _, below = token.value.partition("\n")
    token.value = f"{beside}\n"
    return below


def _node(value: Any) -> Any:
    if isinstance(value, dict):
        return CommentedMap({key: _node(inner) for key, inner in value.items()})
    if isinstance(value, list):
        value = CommentedSeq(value)
        value.fa.set_flow_style()
    return value
