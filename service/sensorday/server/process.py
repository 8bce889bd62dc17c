"""The serving process: its socket, its admin token, and a clean stop."""

import asyncio
import ctypes
import errno
import gc
import json
import logging
import platform
import shlex
import signal
import socket
import sys
from contextlib import AbstractAsyncContextManager, AsyncExitStack, nullcontext, suppress
from functools import partial
from typing import Any, cast
from urllib.parse import quote

import uvicorn

from sensorday import __version__
from sensorday.access.records import new_secret
from sensorday.core.errors import Misconfigured
from sensorday.core.times import format_time
from sensorday.http.connection import ClientConnection, ConnectionLimits
from sensorday.http.dependencies import Service
from sensorday.http.monitoring import request_id
from sensorday.notify.mail import Mailer
from sensorday.server.app import create_app
from sensorday.server.metrics import service_metrics
from sensorday.server.schedule import service_jobs
from sensorday.server.stores import open_configured
from sensorday.settings import Settings
from sensorday.store.jobs import JobLease, Scheduler
from sensorday.store.objects.folder import write_durably


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": format_time(int(record.created * 1000) * 1000),
            "level": record.levelname.lower(),
            "message": record.getMessage().strip(),
            "requestId": request_id.get(),
            **getattr(record, "fields", {}),
            "exception": self.formatException(record.exc_info) if record.exc_info else None,
        }
        return json.dumps({key: value for key, value in line.items() if value is not None})


def set_up_logging(level: str) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_JsonLines())
    # Libraries stay at warning whatever the level: their debug lines hold signed headers and full addresses.
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("sensorday").setLevel(level.upper())
    # The API cuts a broken download by leaving its response incomplete, and has logged the cause itself.
    logging.getLogger("uvicorn.error").addFilter(lambda record: "without completing response" not in str(record.msg))


def welcome(settings: Settings, url: str, token: str, *, is_demo: bool, board_id: str | None = None) -> str:
    """Output that is not a terminal is likely a log, so it gets the token of no store but a throwaway one."""
    if is_demo:
        store = "simulated devices in a throwaway folder, deleted on exit"
    elif settings.table:
        store = f"DynamoDB table {settings.table}, S3 bucket {settings.bucket}"
    else:
        store = str(settings.data_dir)
    link, source, secret = settings.public_url or url, "as in SENSORDAY_ADMIN_TOKEN", "$SENSORDAY_ADMIN_TOKEN"
    if not settings.admin_token:
        path = shlex.quote(str(settings.admin_token_file))
        source, secret = f"in {path}", f"$(cat {path})"
    header = f'"Authorization: Bearer {secret}"'
    if is_demo or sys.stdout.isatty():
        link += f"/{f'?board={board_id}' if board_id else ''}#token={quote(token, safe='')}"
        source, header = token, shlex.quote(f"Authorization: Bearer {token}")
    target = shlex.quote(f"{url}/v1/devices/my-sensor/readings")  # A shell would expand the brackets of IPv6.
    return (
        f"Sensorday {__version__} is listening on {url}\n\n"
        f"  Store        {store}\n"
        f"  Dashboard    {link}\n"
        f"  Admin token  {source}\n\n"
        "Send a first reading:\n\n"
        f"  curl {target} -H {header} -d '{{\"temperature\": 21.5}}'\n"
    )


if sys.platform == "win32":
    from asyncio import new_event_loop
else:
    from uvloop import new_event_loop

_DRAIN_SECONDS = 25
# uvloop accepts one connection a listening socket in each iteration of the loop. Backfills make those long, and with
# one socket the devices that connect for every reading would queue up behind them.
_ACCEPTS_PER_ITERATION = 1 if sys.platform == "win32" else 32
_UNSENT_BYTES = 128 * 2**10


def run(settings: Settings, host: str, port: int, *, is_demo: bool = False, trust_clock: bool = False) -> None:
    _give_large_arrays_back()
    if settings.table and not settings.admin_token:
        raise Misconfigured(
            "SENSORDAY_ADMIN_TOKEN is not set, and on DynamoDB every replica needs the same one; "
            "set it to the output of `openssl rand -hex 20`"
        )
    set_up_logging(settings.log_level)
    with _listen(host, port) as listener, asyncio.Runner(loop_factory=new_event_loop) as runner:
        runner.run(_serve(settings, listener, is_demo, trust_clock))


def _give_large_arrays_back() -> None:
    """By default glibc keeps freed blocks of up to 32 MB for each thread, so heavy reads in turn would add up."""
    if platform.libc_ver()[0] == "glibc":
        m_trim_threshold, m_mmap_threshold = -1, -3
        libc = ctypes.CDLL(None)
        libc.mallopt(m_mmap_threshold, 2**20)
        # A 1 Hz day takes about 5 MB as columns. With less, each chart of one would pay for a thousand page faults.
        libc.mallopt(m_trim_threshold, 12 * 2**20)


async def _serve(settings: Settings, listener: socket.socket, is_demo: bool, trust_clock: bool) -> None:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    async with open_configured(settings, "serve", trust_clock=trust_clock) as app:
        token = settings.admin_token or _own_admin_token(settings)
        app.access.set_admin_token(token)
        service = Service(settings, app)
        app.base_url = app.troubles.base_url = settings.public_url or url
        if settings.smtp_url and settings.mail_from:
            app.delivery.mail = Mailer(settings.smtp_url, settings.mail_from)
        await app.alerting.prepare(app.base_url, settings.heartbeat_url, is_alone=not settings.table)
        await app.disk.take_reserve()
        if app.disk.is_full():  # Another program may have taken the reserve's room while the service was stopped.
            remedy = "delete readings or set `keep`, and if that fails, first free 10 MB on it by other means"
            logging.getLogger(__name__).warning("the disk is full; %s", remedy)
        jobs = service_jobs(app, is_embedded=not settings.table)
        subscriber: AbstractAsyncContextManager[None] = nullcontext()
        if settings.mqtt_url:
            from sensorday.server.mqtt import add_subscriber

            subscriber = add_subscriber(service, settings.mqtt_url, jobs)
        # The embedded store has one process, which needs no lease.
        scheduler = Scheduler(jobs, JobLease(app.table) if settings.table else None)
        service.monitor.sources.append(lambda: service_metrics(app, scheduler))
        config = uvicorn.Config(
            await create_app(service),
            http=cast(Any, partial(ClientConnection, ConnectionLimits(service.monitor))),
            interface="asgi3",
            ws="none",
            proxy_headers=False,
            lifespan="off",
            log_config=None,
            access_log=False,
            server_header=False,
            timeout_graceful_shutdown=_DRAIN_SECONDS,
        )
        server = uvicorn.Server(config)
        # uvicorn raises the signal again once it has drained. With its own handler in place, the store closes too.
        for stop in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop, server.handle_exit)
        with suppress(OSError):  # On DynamoDB the data folder need not be writable.
            write_durably(settings.address_file, url.encode())
        # What start-up made lives for good, and batches make many short-lived objects without cycles.
        gc.freeze()
        gc.set_threshold(20_000, 20, 20)

        listeners = [listener, *(listener.dup() for _ in range(_ACCEPTS_PER_ITERATION - 1))]

        def greet(board_id: str | None = None) -> None:
            print(welcome(settings, url, token, is_demo=is_demo, board_id=board_id), flush=True)

        # The subscriber stops first, so that it has acknowledged its messages before another replica takes over.
        async with scheduler.running(), subscriber, AsyncExitStack() as stack:
            if is_demo:
                from sensorday.server.demo import run_demo

                print("Simulating a week of readings...", flush=True)
                stack.callback(app.background.start(run_demo(url, token, greet, app.last_seen)).cancel)
            else:
                greet()
            await server.serve(listeners)


def _listen(host: str, port: int) -> socket.socket:
    try:
        # Python's default for "::" is IPv6 alone, where people expect every address.
        is_dual = host == "::" and socket.has_dualstack_ipv6()
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048, dualstack_ipv6=is_dual)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise Misconfigured(f"port {port} is taken; stop what uses it, or pass --port with another") from None
        cause = (error.strerror or "").partition(" (while")[0]
        raise Misconfigured(f"cannot listen on {host}:{port} ({cause}); pass another --host or --port") from None
    # Connections inherit this. Without it the kernel holds megabytes for a client that does not read, and a slow
    # reader would look like a stalled one.
    with suppress(AttributeError, OSError):
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, _UNSENT_BYTES)
    return listener


def _own_admin_token(settings: Settings) -> str:
    """The token in the data folder, which the first start makes. Only the folder's owner may call this."""
    path = settings.admin_token_file
    try:
        if not path.exists():
            write_durably(path, new_secret().encode() + b"\n")
        token = path.read_text().strip()
    except OSError as error:
        raise Misconfigured(
            f"cannot use {path} ({error.strerror}); check its permissions, or set SENSORDAY_DATA_DIR"
        ) from None
    if not token:
        raise Misconfigured(f"{path} is empty; delete it to get a new admin token")
    return token
