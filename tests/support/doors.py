"""The three ways to ask a proxy for an https:// URL."""

import ssl
from urllib.parse import urlsplit

from .wire import Wire

DOORS = ["url", "mirror", "intercepted"]


def mirrored(proxy, url):
    return url.replace("https://", f"{proxy.url}/mirror/", 1)


def tunnel(proxy, endpoint, fields=None):
    wire = proxy.connect().request("CONNECT", endpoint, fields)
    assert wire.head().status == 200
    return wire


def start_tls(proxy, wire, name, roots, protocols=("http/1.1",)):
    context = ssl.create_default_context(cafile=roots)
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    context.set_alpn_protocols(protocols)
    wire.reader.close()
    proxy.clients.append(Wire(context.wrap_socket(wire.socket, server_hostname=name)))
    return proxy.clients[-1]


def intercepted(proxy, url, fields=None):
    parts = urlsplit(url)
    return start_tls(proxy, tunnel(proxy, parts.netloc, fields), parts.hostname, proxy.ca / "root.pem")


def ask(proxy, door, url, fields=None, method="GET", body=b""):
    """Sends the request, and returns the connection."""
    host = urlsplit(url).netloc
    if door == "url":
        return proxy.connect().request(method, url, fields, body)
    if door == "mirror":
        return proxy.connect().request(method, url.replace("https://", "/mirror/", 1), {"Host": proxy.endpoint} | (fields or {}), body)
    return intercepted(proxy, url).request(method, url.split(host, 1)[1], {"Host": host} | (fields or {}), body)


def get(proxy, door, url, fields=None, method="GET", body=b""):
    wire = ask(proxy, door, url, fields, method, body)
    reply = wire.head() if method == "HEAD" else wire.message()
    wire.close()
    return reply
