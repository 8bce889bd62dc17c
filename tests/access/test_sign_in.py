"""Signing in across replicas and over time, in process."""

import asyncio

import pytest

from sensorday.access.model import WHOLE_FLEET, Grant, Scope
from sensorday.access.people import passwords
from sensorday.access.people.model import User
from sensorday.access.records import hash_secret
from sensorday.core.errors import ConfirmationNeeded, Invalid, TooManyTries, Unauthenticated, Unavailable
from sensorday.core.times import DAY, HOUR, MINUTE
from sensorday.store import changes
from sensorday.store.layout import STORE
from tests.storage.replicas import MARCH_1, Clock, Replica
from tests.support.people import OTHER_PASSWORD, PASSWORD

pytestmark = pytest.mark.anyio

ADMIN = Grant("admin", WHOLE_FLEET)
EMAIL = "night@example.com"
BROWSER = "a key that only this browser has"


@pytest.fixture
def clock():
    return Clock(MARCH_1)


@pytest.fixture(params=["embedded", "dynalite"])
async def replicas(request, new_backend, clock):
    backend = new_backend(request.param)
    async with backend.open() as ports:
        both = [Replica(ports, clock, backend.new_readings) for _ in range(2)]
        yield both
        for replica in both:
            await replica.crash()


async def invite(app, number=1, group="acme"):
    user = User(f"user_{number:012}", EMAIL, "Night duty", "manager", (group,), number)
    return await app.users.add(Grant("manager", Scope(groups=(group,))), user)


async def session(app, password=PASSWORD, browser=None):
    return (await app.sign_in.begin_session(EMAIL, password, browser, ""))[1]


async def outcomes(*calls):
    return [type(one) for one in await asyncio.gather(*calls, return_exceptions=True)]


async def test_guesses_made_at_once_on_two_replicas_share_one_allowance(replicas, clock):
    first, second = (replica.app for replica in replicas)
    await first.sign_in.use_code((await invite(first))[1], PASSWORD, BROWSER)
    found = await outcomes(*(session(app, "a guess") for app in [first, second] * 8))
    assert (found.count(Unauthenticated), found.count(TooManyTries)) == (10, 6)
    assert await outcomes(session(second), session(second, browser=BROWSER)) == [TooManyTries, str]
    clock.now_us += MINUTE
    assert await session(first) and await session(second)
    assert [(await outcomes(session(first, "a guess")))[0] for _ in range(2)] == [Unauthenticated, TooManyTries]
    # A known browser has an allowance of its own, which ends too.
    assert (await outcomes(*(session(first, "a guess", BROWSER) for _ in range(11)))).count(TooManyTries) == 1
    clock.now_us -= DAY
    assert await session(first)


async def test_another_customers_user_with_the_same_address_gains_no_guesses(replicas):
    app = replicas[0].app
    for number, (group, password, browser) in enumerate([("acme", PASSWORD, None), ("bolt", OTHER_PASSWORD, BROWSER)]):
        await app.sign_in.use_code((await invite(app, number, group))[1], password, browser)
    for password, group in ((PASSWORD, "acme"), (OTHER_PASSWORD, "bolt")):
        assert (await app.access.authenticate(await session(app, password))).scope.groups == (group,)
    assert len({passwords._salt(user.password_hash) for user in (await app.users.all()).values()}) == 1
    for _ in range(10):
        assert await session(app, OTHER_PASSWORD)
        assert await outcomes(session(app, "a guess")) == [Unauthenticated]
    assert await outcomes(session(app, PASSWORD, BROWSER)) == [Unauthenticated]


async def test_a_flood_of_strangers_is_shed_while_a_known_browser_gets_in(replicas):
    app = replicas[0].app
    await app.sign_in.use_code((await invite(app))[1], PASSWORD, BROWSER)
    flood = [app.sign_in.begin_session(f"{n}@example.com", "a guess", None, "") for n in range(80)]
    *found, own = await outcomes(*flood, session(app, browser=BROWSER))
    assert ({*found}, own) == ({Unauthenticated, Unavailable}, str)


async def test_codes_and_sessions_end(replicas, clock):
    first, second = (replica.app for replica in replicas)
    user, invitation = await invite(first)
    reset = await first.user_records.new_code(user, "reset")
    assert await second.user_records.new_code(user, "reset") is None
    clock.now_us += HOUR
    assert await outcomes(second.sign_in.use_code(reset, PASSWORD, None)) == [Invalid]
    assert await second.user_records.with_code(invitation)
    clock.now_us += 3 * DAY - HOUR
    assert await outcomes(second.sign_in.use_code(invitation, PASSWORD, None)) == [Invalid]

    code = await first.users.invite_again(ADMIN, user.id)
    assert code not in str(await first.table.get("#users", user.id))
    found = await outcomes(*(app.sign_in.use_code(code, PASSWORD, None) for app in (first, second)))
    assert {*found} == {Invalid, type(None)}
    secret = await session(first)
    clock.now_us += 30 * DAY - 1
    assert (await second.access.authenticate(secret)).user_id == user.id
    clock.now_us += 1
    assert await outcomes(second.access.authenticate(secret)) == [Unauthenticated]


async def test_what_a_user_makes_while_they_are_removed_gives_them_nothing(replicas):
    first, second = (replica.app for replica in replicas)
    await second.users.all()
    admin, _ = await first.users.add(ADMIN, User("user_000000000009", "day@example.com", "Day", "admin", (), 0))
    script = await second.access.authenticate((await first.access.create_token(ADMIN, by=admin.grant))[1])
    await first.users.remove(ADMIN, admin, is_confirmed=True)
    grants = ADMIN, Grant("read", Scope(board_id="wall")), Grant("write", WHOLE_FLEET)
    secrets = [(await second.access.create_token(grant, by=script))[1] for grant in grants]
    assert await outcomes(*map(first.access.authenticate, secrets)) == [Unauthenticated, Unauthenticated, Grant]

    user, shown = await second.users.add(script, User("user_000000000001", EMAIL, "Night duty", "read", (), 1))
    mailed = await second.user_records.code_for_mail(user.id, hash_secret(shown))
    assert [bool(await first.user_records.with_code(code)) for code in (shown, mailed)] == [False, True]
    assert await first.user_records.with_code(await first.users.invite_again(ADMIN, user.id))


async def test_a_change_that_ends_an_invitation_link_asks_first(replicas, clock):
    users = replicas[0].app.users
    admin, _ = await users.add(ADMIN, User("user_000000000009", "day@example.com", "Day", "admin", (), 0))
    for number, group in enumerate(("acme", "deli")):
        await users.add(admin.grant, User(f"user_{number:012}", f"{group}@example.com", group, "read", (group,), 1))
    with pytest.raises(ConfirmationNeeded, match=r'for "acme".*\n.*for "deli"'):
        await users.remove(ADMIN, admin)
    with pytest.raises(ConfirmationNeeded, match=r'This would:\n.*for "deli".*\nTo go'):
        await users.change(ADMIN, admin.id, {"role": "manager", "groups": ("acme",)})
    await users.change(ADMIN, admin.id, {"name": "Day duty"})
    clock.now_us += 3 * DAY
    await users.remove(ADMIN, admin)


@pytest.mark.parametrize("act", ["rights", "password", "removal"])
async def test_a_change_holds_elsewhere_within_30_seconds_though_it_was_never_announced(replicas, monkeypatch, act):
    first, second = (replica.app for replica in replicas)
    user, code = await invite(first)
    await first.sign_in.use_code(code, PASSWORD, None)
    secret, code = await session(first), await first.users.invite_again(ADMIN, user.id)
    assert (await second.access.authenticate(secret)).role == "manager"

    async def die_at_the_announcement(name, *arguments):
        replicas[0].wire.is_dead |= name == "update" and arguments[0] == STORE

    replicas[0].wire.before = die_at_the_announcement
    acts = {
        "rights": lambda: first.users.change(ADMIN, user.id, {"role": "read"}),
        "password": lambda: first.sign_in.use_code(code, OTHER_PASSWORD, None),
        "removal": lambda: first.users.remove(ADMIN, user),
    }
    assert await outcomes(acts[act]()) == [Unavailable]
    monotonic = changes.monotonic
    monkeypatch.setattr(changes, "monotonic", lambda: monotonic() + 29)
    if act == "rights":
        assert (await second.access.authenticate(secret)).role == "read"
    else:
        assert await outcomes(second.access.authenticate(secret)) == [Unauthenticated]
