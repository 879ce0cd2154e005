"""The API as docs/pages.md gives it, and whether a reply keeps to that."""

import re
from typing import Any

from harness import ROOT

TEXT = (ROOT / "docs/pages.md").read_text()
CODE = re.sub(r"//.*", "", "".join(re.findall(r"^```ts\n(.*?)^```", TEXT, re.M | re.S)))
ALIASES: dict[str, str] = dict(re.findall(r"type (\w+) = (.*);", CODE))
SCALARS = {"string": (str,), "number": (int, float), "boolean": (bool,), "null": (type(None),)}


def read_interfaces() -> dict[str, dict[str, str]]:
    interfaces: dict[str, dict[str, str]] = {}
    for name, base, body in re.findall(r"interface (\w+)(?: extends (\w+))? {(.*?)}", CODE, re.S):
        interfaces[name] = interfaces.get(base, {}) | dict(re.findall(r"(\w+): (.*);", body))
    return interfaces


INTERFACES = read_interfaces()
ROUTES = INTERFACES.pop("Routes")
# By route: "master", "tserver" or "both", and on what it needs a grant.
ROWS = {row[0]: row[1:] for row in re.findall(r"\| `/api/(\w+)` \| (\w+) \| (.*?) \|", TEXT)}


def routes_of(role: str) -> list[str]:
    return [route for route, (served_by, _) in ROWS.items() if served_by in (role, "both")]


def departures(value: Any, kind: str, path: str, met: set[str]) -> list[str]:
    """How value differs from its documented type. Adds the interfaces that it has met."""
    kind = ALIASES.get(kind, kind)
    if " | " in kind:
        each = [departures(value, option, path, met) for option in kind.split(" | ")]
        return min(each, key=lambda found: (bool(found), isinstance(value, dict) and -len(found)))
    if kind.endswith("[]") and isinstance(value, list):
        return [found for item in value for found in departures(item, kind[:-2], f"{path}[]", met)]
    if kind in INTERFACES and isinstance(value, dict):
        fields = INTERFACES[kind]
        met.add(kind)
        if value.keys() != fields.keys():
            return [f"{path} differs from {kind} in {sorted(value.keys() ^ fields.keys())}"]
        return [
            found for k in fields for found in departures(value[k], fields[k], f"{path}.{k}", met)
        ]
    if type(value) in SCALARS.get(kind, ()) or (isinstance(value, str) and kind == f'"{value}"'):
        return []
    return [f"{path} is {value!r}, and no {kind}"]
