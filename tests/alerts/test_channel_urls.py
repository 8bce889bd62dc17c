"""The guards on a channel's URL, as pure functions. Nothing here makes a connection."""

import pytest

from sensorday.core.errors import Invalid
from sensorday.notify.model import check_host, check_url, hosts, shown_url
from sensorday.notify.webhook import signed_headers


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("https://user:SECRET@Hooks.example.com:8443/SECRET?key=SECRET", "https://hooks.example.com"),
        ("http://[::1]:9000/SECRET", "http://[::1]"),
        ("http://192.168.1.20/hook?template=SECRET", "http://192.168.1.20"),
        ("mailtos://ada:SECRET@example.com?to=duty@example.com", "mailtos://example.com"),
        ("json://example.com/SECRET?+Authorization=SECRET", "json://example.com"),
        ("ntfys://ntfy.example.com/SECRET", "ntfys://ntfy.example.com"),
        ("ntfy://SECRET", "ntfy://"),
        ("tgram://123456789:SECRET/42", "tgram://"),
        ("slack://SECRET/SECRET/SECRET/#alarms", "slack://"),
        ("pover://SECRET@SECRET", "pover://"),
        ("46elks://user:SECRET@+46700000000", "46elks://"),
    ],
)
def test_network_urls_are_taken_and_shown_without_their_secrets(url, shown):
    assert shown_url(check_url(url)) == shown


@pytest.mark.parametrize(
    "url",
    [
        *(f"{scheme}://SECRET" for scheme in ("file", "syslog", "dbus", "gnome", "macosx", "windows", "cups", "fcm")),
        *("SECRET", "https:///SECRET", "https://example.com:SECRET/", "https://[SECRET/", "https://a/ SECRET"),
        *("json://a/SECRET\nsyslog://", "https://example.com\\@other.example/SECRET", "https://a/" + "SECRET" * 400),
        *(f"slack://SECRET/b/c?{option}=x" for option in ("template", "TEMPLATE", "a=b;template", "%74emplate")),
        *(f"mailto://a:SECRET@example.com?{option}=x" for option in ("pgpkey", "pgpprv", "keyfile", "redirect")),
        "slack://SECRET/b/c/#room?template=x",
    ],
)
def test_other_urls_are_refused_without_being_repeated(url):
    with pytest.raises(Invalid) as refusal:
        check_url(url)
    assert "secret" not in str(refusal.value).lower()


@pytest.mark.parametrize(
    "host",
    [
        *("169.254.1.2", "169.254.1.2.", "2851995906", "0xa9fe0102", "0251.0376.1.2", "169.254.258", "169%2e254.1.2"),
        *("[fe80::1]", "[fe80::1%25eth0]", "[::ffff:169.254.1.2]", "[fd00:ec2:0::254]", "Metadata.Google.Internal"),
    ],
)
def test_link_local_addresses_are_refused_however_they_are_written(host):
    for url in (
        *("http://{}/", "json://a:b@{}:80/", "ntfy://{}/topic", "ntfy://{}?to=topic", "mailto://example.com?smtp={}"),
        *("workflows://{}/a/b", "pushdeer://{}/key", "infobip://key@{}/1", "betterstack://key@{}", "revolt://{}/a/b"),
    ):
        with pytest.raises(Invalid):
            check_url(url.format(host))


@pytest.mark.parametrize("url", ["ntfy://a:b@SECRET", "pushdeer://SECRET", "revolt://SECRET/1", "tgram://1:SECRET/2"])
def test_a_token_is_not_taken_for_a_name_to_look_up(url):
    assert hosts(url) == []


def test_a_resolved_address_is_checked_like_a_written_one():
    for address in ("127.0.0.1", "10.0.0.8", "::1", "2001:db8::1"):
        check_host(address)
    with pytest.raises(Invalid, match="link-local"):
        check_host("fe80::2%eth0")


def test_the_signature_is_that_of_the_standards_own_example():
    secret, body = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw", b'{"test": 2432232314}'
    headers = signed_headers(secret, "msg_p5jXN8AQM9LWM0D4loKWxJek", 1614265330, body)
    assert headers["webhook-signature"] == "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="
