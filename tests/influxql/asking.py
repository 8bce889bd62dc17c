"""Requests to /query."""


def results(client, statement, status=200, **parameters):
    response = client.post("/query", data={"q": statement, "epoch": "s", **parameters})
    assert response.status_code == status, response.text[:2000]
    return response.json()["results"] if status == 200 else response.json()["error"]


def series(client, statement, **parameters):
    (result,) = results(client, statement, **parameters)
    assert "error" not in result, result
    return result.get("series", [])


def rows(client, statement, **parameters):
    return [row for one in series(client, statement, **parameters) for row in one["values"]]


def error(client, statement, **parameters):
    """The fault of the query, or of its first statement."""
    response = client.post("/query", data={"q": statement, **parameters})
    answer = response.json()
    assert response.status_code in (200, 400, 413), answer
    return answer["results"][0]["error"] if response.status_code == 200 else answer["error"]


def write(server, lines, **parameters):
    response = server.http.post("/write", params={"precision": "s", **parameters}, content=lines)
    assert response.status_code == 204, response.text
