FRESH = {"Cache-Control": "max-age=600"}


def store(proxy, origin, fields, body="stored", path="/", request=None, status=200):
    client = proxy.get(origin.url(path), request)
    origin.serve(status, fields, body)
    assert client.message().status == status
    return client


def is_stored(client, origin, path="/", request=None):
    status = client.get(origin.url(path), (request or {}) | {"Cache-Control": "only-if-cached"}).message().status
    assert status in (200, 504)
    return status == 200


def held(proxy):
    return sum(row["bytes"] for row in proxy.listed("-n", 0))


def object_files(tmp):
    return sorted(tmp.glob("cache/objects/*/*"))
