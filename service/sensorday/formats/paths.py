"""Addresses in the HTTP API, for the links that it gives and the commands that call it."""

from urllib.parse import quote


def device_path(device_id: str) -> str:
    """Clients would take the ids "." and ".." for steps in the path, so those are escaped too."""
    return "/v1/devices/" + (device_id.replace(".", "%2E") if device_id in (".", "..") else quote(device_id, safe=""))
