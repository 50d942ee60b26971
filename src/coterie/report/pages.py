"""Self-contained HTML pages."""

from base64 import b64encode
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

_ENVIRONMENT = Environment(
    loader=PackageLoader("coterie.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_ENVIRONMENT.filters["png"] = lambda content: f"data:image/png;base64,{b64encode(content).decode()}"


def render(template: str, **content: Any) -> bytes:
    return _ENVIRONMENT.get_template(template).render(content).encode()
