"""What `serve` prints: the address, the way in, and a first request to paste."""

import shlex
import sys
from urllib.parse import quote

from sensorday import __version__
from sensorday.settings import Settings


def welcome(settings: Settings, url: str, token: str, *, is_demo: bool) -> str:
    """Output that is not a terminal is likely a log, so it gets the token of no store but a throwaway one."""
    if is_demo:
        store = "simulated devices in a throwaway folder, deleted on exit"
    elif settings.table:
        store = f"DynamoDB table {settings.table}, S3 bucket {settings.bucket}"
    else:
        store = str(settings.data_dir)
    public = settings.public_url or url
    if is_demo or sys.stdout.isatty():
        link, source, header = (
            f"{public}/#token={quote(token, safe='')}",
            token,
            shlex.quote(f"Authorization: Bearer {token}"),
        )
    elif settings.admin_token:
        link, source, header = public, "as in SENSORDAY_ADMIN_TOKEN", '"Authorization: Bearer $SENSORDAY_ADMIN_TOKEN"'
    else:
        path = shlex.quote(str(settings.admin_token_file))
        link, source, header = public, f"in {path}", f'"Authorization: Bearer $(cat {path})"'
    target = shlex.quote(f"{url}/v1/devices/my-sensor/readings")  # A shell would expand the brackets of IPv6.
    return (
        f"Sensorday {__version__} is listening on {url}\n\n"
        f"  Store        {store}\n"
        f"  Dashboard    {link}\n"
        f"  Admin token  {source}\n\n"
        "Send a first reading:\n\n"
        f"  curl {target} -H {header} -d '{{\"temperature\": 21.5}}'\n"
    )
