"""The compiler's messages name flags. This spells them as the keywords that Python takes."""

import json
import re
from collections.abc import Iterator

from rnnc._options import Flags, Options

# A flag, with any NAME=VALUE that follows it. The compiler may have quoted that for a shell.
_FLAG = re.compile(
    r"""(?<!\S)--([a-z][a-z-]*)(?: ('[^'=]+=[^']*'|"[^"=]+=[^"]*"|[^\s=]+=[^\s;]*[^\s;,.]))?"""
)
_FORMS = {
    "shape": "{INPUT: EXTENTS}",
    "dim": "{AXIS: EXTENT}",
    "const": "{INPUT: VALUE}",
    "rename": "{TENSOR: NAME}",
    "state": "{INPUT: OUTPUT}",
    "stream": "{INPUT: TIME_AXIS}",
}


def _find_options(message: str) -> Iterator[tuple[str, str]]:
    for flag, argument in _FLAG.findall(message):
        if (key := flag.replace("-", "_")) in Options.__annotations__:
            yield key, argument.strip("'\"")


def names_an_option(message: str) -> bool:
    """Whether the error itself, and not only one of its notes, is about an option."""
    return any(_find_options(message.partition("\n")[0]))


def _spell_entry(argument: str) -> str:
    name, _, value = argument.rpartition("=")
    is_bare = re.fullmatch(r"-?\d+|N|VALUE", value)
    return f"{json.dumps(name, ensure_ascii=False)}: {value if is_bare else json.dumps(value)}"


def add_keywords(message: str, given: Flags) -> str:
    """Adds a note. It leaves out an option that the user gave and that the message only names."""
    entries: dict[str, dict[str, None]] = {}
    for key, argument in _find_options(message):
        if argument and key in _FORMS:
            entries.setdefault(key, {})[_spell_entry(argument)] = None
        elif not given.get(key):
            entries.setdefault(key, {})
    keywords = []
    for key, items in entries.items():
        form = "True" if Options.__annotations__[key] is bool else _FORMS.get(key, "...")
        keywords.append(f"{key}={{{', '.join(items)}}}" if items else f"{key}={form}")
    note = f"\n  note: in Python, flags are keywords: {', '.join(keywords)}"
    return message + note * bool(keywords)
