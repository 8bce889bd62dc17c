from tests.support.checked_servers import bulk_server, embedded, server  # noqa: F401
