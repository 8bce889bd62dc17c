from tests.support.checked_servers import bulk_server, embedded  # noqa: F401
