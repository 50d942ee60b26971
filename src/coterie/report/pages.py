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
_ENVIRONMENT.filters.update(
    base64=lambda content: b64encode(content).decode(),
    percent=lambda rate: f"{100 * rate:.2f}",
    points=lambda rate: f"{100 * rate:+.2f}",
    count=lambda number: f"{number:,.0f}",
    p=lambda value: "<0.001" if value < 0.001 else f"{value:.3f}",
)


def render(template: str, **content: Any) -> bytes:
    return _ENVIRONMENT.get_template(template).render(content).encode()
