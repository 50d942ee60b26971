"""coterie ui"""

from typing import Annotated

from typer import Option


def ui(
    port: Annotated[int, Option(min=1, max=65535, help="On 127.0.0.1.")] = 5000,
    browser: Annotated[bool, Option(help="Open the runs in a browser.")] = True,
) -> None:
    """Browse the runs in MLflow. Stop with Ctrl-C."""
    from coterie.tracking.server import serve
    from coterie.tracking.store import Store

    serve(Store(), port, browser=browser)
