"""The settings as YAML. A value is text unless its field takes a number or a boolean, so `no` and `007` stay text."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from typing import Any

import yaml

from sensorday.core.errors import Invalid, shown

NUMBERS = ("above", "below", "hysteresis", "decimals", "min", "max", "gain", "offset", "maxPerMinute")
"""And the `except` of a `valid`."""
BOOLEANS = ("equals", "ignoreSilence", "retired", "text")

_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,3})?")
_NULLS = ("", "~", "null", "Null", "NULL")
_VARIABLE = re.compile(r"\$\{([^}]*)\}")
# Aliases can make a small file stand for a huge one.
_MOST_VALUES = 2_000_000
_Loader: Any = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_HEADING = """\
# Sensorday's settings, for `sensorday apply`. A channel keeps its URL while it has no `url` here.
# To set one from the environment, write  url: ${NAME}
"""

Keys = tuple[str, ...]


class SettingsFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._places: dict[Keys, tuple[int, str | None]] = {}
        """Each value's line, and its text unless it holds others."""
        try:
            root = yaml.compose(path.read_bytes(), _Loader)
            if not isinstance(root, yaml.MappingNode):
                raise self._mistake(root, "there are no settings; `sensorday settings` shows what a file looks like")
            self.settings: dict[str, Any] = self._value(root, (), root)
        except OSError as error:
            raise Invalid(f"cannot read {path} ({error.strerror}); check its name") from None
        except yaml.MarkedYAMLError as error:  # Its own text quotes the line, which may hold a secret.
            begun = f" ({error.context}, from line {error.context_mark.line + 1})" if error.context_mark else ""
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            remedy = "indent with spaces, and put quotes around text with a colon or a sign in it"
            raise Invalid(f"{path}:{line}: {error.problem}{begun}; {remedy}") from None
        except yaml.reader.ReaderError as error:
            line = path.read_bytes().count(b"\n", 0, error.position) + 1
            raise Invalid(f"{path}:{line}: this is not text ({error.reason}); save the file as UTF-8") from None
        except RecursionError:
            raise Invalid(f"{path}: a value holds itself, or is nested too deeply; write it out plainly") from None

    def place_of(self, at: Sequence[str], reason: str) -> str:
        """`FILE:LINE` of what the reason last quotes within `at`, else of `at`. An entry to prune has no line."""
        keys = tuple(at)
        while keys not in self._places:
            keys = keys[:-1]
        line = self._places[keys][0]
        if len(keys) < min(len(at), 2):
            return str(self._path)
        inner = [(one[-1], *place) for one, place in self._places.items() if one[: len(keys)] == keys != one]
        for quoted in reversed(re.findall(r'"[^"]*"|^\w+', reason.partition("; ")[0])):
            for key, found, text in inner:
                if quoted in (key, shown(key), text and shown(text)):
                    return f"{self._path}:{found}"
        return f"{self._path}:{line}"

    def _value(self, node: yaml.Node, keys: Keys, named_by: yaml.Node) -> Any:
        is_scalar = isinstance(node, yaml.ScalarNode)
        self._places[keys] = named_by.start_mark.line + 1, node.value if is_scalar else None
        if len(self._places) > _MOST_VALUES:
            raise self._mistake(node, f"a file has at most {_MOST_VALUES:,} values; split it")
        if not node.tag.startswith("tag:yaml.org,2002:"):
            raise self._mistake(node, f"the tag {shown(node.tag)} means nothing here; put quotes around text with a !")
        if isinstance(node, yaml.MappingNode):
            return {name: self._value(one, (*keys, name), key) for name, (key, one) in self._pairs(node).items()}
        if isinstance(node, yaml.ScalarNode):
            return self._scalar(node, keys)
        return [self._value(one, (*keys, str(place)), one) for place, one in enumerate(node.value)]

    def _pairs(self, node: yaml.Node) -> dict[str, tuple[yaml.Node, yaml.Node]]:
        """With those that `<<` merges in."""
        if not isinstance(node, yaml.MappingNode):
            raise self._mistake(node, "<< takes fields; name an anchor that has some")
        own: dict[str, tuple[yaml.Node, yaml.Node]] = {}
        merged: dict[str, tuple[yaml.Node, yaml.Node]] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise self._mistake(key, "a key must be text; put quotes around it")
            if key.value in own:
                first = own[key.value][0].start_mark.line + 1
                raise self._mistake(key, f"{shown(key.value)} is already on line {first}; keep one of them")
            if key.value == "<<" and not key.style:
                for source in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    merged = self._pairs(source) | merged
            else:
                own[key.value] = key, value
        return merged | own

    def _scalar(self, node: yaml.ScalarNode, keys: Keys) -> Any:
        text: str = node.value
        # Nowhere else, or a device's name could ask for a secret.
        if keys[0] == "channels" and keys[2:] in (("url",), ("secret",)) and text not in _NULLS:
            return _VARIABLE.sub(lambda found: self._variable(node, found[1]), text)
        if node.style:
            return text
        if (keys[-1] in NUMBERS or keys[-3:-1] == ("valid", "except")) and _NUMBER.fullmatch(text):
            return Decimal(text)
        if keys[-1] in BOOLEANS and text.lower() in ("true", "false"):
            return text.lower() == "true"
        return None if text in _NULLS else text

    def _variable(self, node: yaml.Node, name: str) -> str:
        with suppress(KeyError, ValueError):
            if (value := os.environ[name].strip()).encode():
                return value
        raise self._mistake(node, f"the environment has no text in {shown(name)}; set that variable")

    def _mistake(self, node: yaml.Node | None, reason: str) -> Invalid:
        return Invalid(f"{self._path}:{node.start_mark.line + 1 if node else 1}: {reason}")


class _Dumper(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)


def _number(dumper: _Dumper, number: Decimal) -> yaml.Node:
    text = f"{number:f}"
    return dumper.represent_scalar(f"tag:yaml.org,2002:{'float' if '.' in text else 'int'}", text)


def _list(dumper: _Dumper, items: list[Any]) -> yaml.Node:
    return dumper.represent_sequence("tag:yaml.org,2002:seq", items, not any(type(one) is dict for one in items))


_Dumper.add_representer(Decimal, _number)
_Dumper.add_representer(list, _list)
# Has text such as 089 and 1e5 quoted too, which other readers of YAML take for numbers.
_Dumper.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(f"{_NUMBER.pattern}$"), list("+-.0123456789"))


def as_yaml(settings: dict[str, Any]) -> str:
    return _HEADING + yaml.dump(settings, Dumper=_Dumper, allow_unicode=True, sort_keys=False, width=10_000)
