"""`sensorday serve`."""

import tempfile
from pathlib import Path
from typing import Annotated

import typer

from sensorday.settings import Settings


def serve(
    host: Annotated[str, typer.Option(help="The address to listen on; 0.0.0.0 lets other machines in.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8000,
    demo: Annotated[bool, typer.Option("--demo", help="Serve simulated devices from a throwaway store.")] = False,
    trust_clock: Annotated[
        bool, typer.Option("--trust-clock", help="Let expiry count a jump ahead of the clock at once.")
    ] = False,
) -> None:
    """Run the service."""
    from sensorday.server.process import run  # The other commands start faster without the web stack.

    settings = Settings()
    if not demo:
        run(settings, host, port, trust_clock=trust_clock)
        return
    with tempfile.TemporaryDirectory(prefix="sensorday-demo-") as folder:
        throwaway = Settings.model_construct(
            data_dir=Path(folder),
            public_url=settings.public_url,
            cors_origins=settings.cors_origins,
            log_level=settings.log_level,
        )
        run(throwaway, host, port, is_demo=True)
