"""`sensorday serve`."""

import asyncio
import tempfile
from contextlib import suppress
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


def init() -> None:
    """Create the table, its indexes and the private bucket if they are missing. Safe to repeat."""
    settings = Settings()
    if settings.table and settings.bucket:
        from sensorday.store.aws.setup import set_up

        for step in set_up(settings.table, settings.bucket, settings.region):
            print(step, flush=True)
    asyncio.run(_open(settings))
    if not settings.table:
        print(f"The embedded store is in {settings.data_dir}. For AWS, set SENSORDAY_TABLE and SENSORDAY_BUCKET.")
    print("Ready: run `sensorday serve`.")


async def _open(settings: Settings) -> None:
    """Opening the store records its format, and proves that the service will be able to."""
    from sensorday.server.stores import open_configured
    from sensorday.store.sqlite.opening import FolderInUse

    with suppress(FolderInUse):  # Then the process that has it open has proved that.
        async with open_configured(settings, "init"):
            pass
