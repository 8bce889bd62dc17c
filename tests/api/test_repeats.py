"""A request whose answer was lost can be sent again, to any replica, and makes nothing twice."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.service import Server

BODIES = {
    "rules": {"silentFor": "1d", "deviceId": "never-seen"},
    "channels": {"url": "http://127.0.0.1:1/"},
    "tokens": {"role": "read"},
    "boards": {},
}


def post(client, kind, key, **fields):
    return client.post(f"/v1/{kind}", json=BODIES[kind] | fields, headers={"Idempotency-Key": key})


def named(server, kind, prefix):
    return [
        one["name"] for one in server.http.get(f"/v1/{kind}").json()[kind] if (one["name"] or "").startswith(prefix)
    ]


@pytest.fixture(scope="module", params=["embedded", "dynalite"])
def replicas(request, new_backend):
    """Two, except on the embedded store."""
    backend = new_backend(request.param)
    with Server(backend) as first:
        if request.param == "embedded":
            yield first, first
        else:
            with Server(backend) as second:
                yield first, second


@pytest.mark.parametrize("kind", BODIES)
def test_a_repeat_gives_what_the_first_request_made(replicas, device, kind):
    first, again = (post(one.http, kind, device, name=device).raise_for_status().json() for one in replicas)
    assert first | {"changedAt": None} == again | {"changedAt": None}
    assert named(replicas[1], kind, device) == [device]
    post(replicas[1].http, kind, f"{device}-2", name=device).raise_for_status()
    assert named(replicas[1], kind, device) == [device, device]


@pytest.mark.parametrize("kind", BODIES)
def test_a_key_that_has_made_something_refuses_another_body(replicas, device, kind):
    first, second = replicas
    assert post(first.http, kind, device, name="x" * 300).status_code == 400
    post(first.http, kind, device, name=device).raise_for_status()
    refused = post(second.http, kind, device, name=f"{device} edited")
    assert refused.status_code == 400 and "other values" in refused.json()["detail"]
    assert named(first, kind, device) == [device]


def test_a_repeat_may_have_its_fields_in_another_order(replicas, device):
    first = post(replicas[0].http, "rules", device, name=device).json()
    body = {"name": device} | BODIES["rules"]
    again = replicas[1].http.post("/v1/rules", json=body, headers={"Idempotency-Key": device})
    assert again.json()["id"] == first["id"]


def test_two_bodies_at_once_under_one_key_never_replace_each_other(replicas, device):
    with ThreadPoolExecutor() as pool:
        answers = pool.map(lambda n: post(replicas[n % 2].http, "rules", device, name=f"{device} {n}"), range(4))
        made = [one.json()["name"] for one in answers if one.is_success]
    assert made and sorted(named(replicas[0], "rules", device)) == made


def test_a_key_neither_widens_nor_revives_a_token_and_gives_no_other_admin_its_secret(replicas, device):
    server = replicas[0]
    made = post(server.http, "tokens", device).json()
    assert "other values" in post(server.http, "tokens", device, role="admin").json()["detail"]
    assert server.client(made["token"]).get("/v1/service").json()["role"] == "read"

    other_admin = server.client(server.http.post("/v1/tokens", json={"role": "admin"}).json()["token"])
    assert post(other_admin, "tokens", device).json()["token"] != made["token"]
    assert post(server.http, "channels", device, name=device).json()["id"][3:] not in made["token"]

    server.http.delete(f"/v1/tokens/{made['id']}").raise_for_status()
    assert "has been revoked" in post(server.http, "tokens", device).json()["detail"]
    assert server.client(made["token"]).get("/v1/service").status_code == 401
