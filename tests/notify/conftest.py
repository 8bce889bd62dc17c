from tests.alerts.conftest import mailbox, receiver, simulate  # noqa: F401
