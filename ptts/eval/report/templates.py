"""The pages' templates. All that they are given is escaped, unless they mark it `safe`."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

_ENVIRONMENT = Environment(
    loader=PackageLoader(__package__, ""),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_ENVIRONMENT.filters["commas"] = "{:,}".format


def render(template: str, **values: Any) -> str:
    return _ENVIRONMENT.get_template(template).render(values)
