"""A listener is reached at the addresses that it bound, and at no other."""

import contextlib
import os
import socket
import subprocess

import pytest
from support.env import BUILD, HOST, HOST6, TRANSPORT, client_env, free_port, python, run

pytestmark = pytest.mark.sdp


def connects(host, port):
    """pytest's own sockets use this run's transport, and never fall back."""
    with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as probe:
        return probe.connect_ex((host, port)) == 0


@contextlib.contextmanager
def preloaded_server(host, port, v6_only=True, interface=""):
    """With the default rules, as a program that was only preloaded has them."""
    code = f"""
        import socket, sys
        listener = socket.socket(socket.AF_INET6 if ":" in "{host}" else socket.AF_INET)
        if ":" in "{host}": listener.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, {v6_only})
        if "{interface}": listener.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"{interface}")
        listener.bind(("{host}", {port}))
        listener.listen()
        print("ready", flush=True)
        sys.stdin.read()"""
    env = client_env(LIBSDP_CONFIG_FILE=os.devnull, LIBSDP_TRANSPORT="")
    with subprocess.Popen(python(code), env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        assert server.stdout.readline() == b"ready\n"
        yield


@pytest.mark.verbs
@pytest.mark.parametrize("server", ["proxy", "preloaded"])
@pytest.mark.parametrize("host, reached", [("127.0.0.1", []), ("127.0.0.2", []), ("::1", []), ("0.0.0.0", [HOST]), ("::", [HOST6])])
@pytest.mark.iwarp
def test_what_listens_on_loopback_is_closed_to_the_fabric(start_proxy, server, host, reached):
    port = free_port(sdp=True)
    with contextlib.nullcontext(start_proxy(host=host, port=port)) if server == "proxy" else preloaded_server(host, port):
        assert [address for address in (HOST, HOST6) if connects(address, port)] == reached


@pytest.mark.parametrize("host, reached", [("::", [HOST, HOST6]), ("::ffff:0.0.0.0", [HOST])])
@pytest.mark.iwarp
def test_a_dual_stack_socket_takes_the_families_that_it_bound(host, reached):
    port = free_port(sdp=True)
    with preloaded_server(host, port, v6_only=False):
        assert [address for address in (HOST, HOST6) if connects(address, port)] == reached


@pytest.mark.guest
@pytest.mark.parametrize("interface, reached", [("lo", False), ("d0", True)])
def test_a_socket_bound_to_an_interface_takes_only_its_addresses(interface, reached):
    port = free_port(sdp=True)
    with preloaded_server("0.0.0.0", port, interface=interface):
        assert connects(HOST, port) == reached
        probe = python(f"    import socket; print(socket.socket().connect_ex(('{HOST}', {port})) == 0)")
        assert run(*probe, env=client_env(LIBSDP_TRANSPORT="local")).stdout == f"{reached}\n"


@pytest.mark.verbs
def test_verbs_by_name_needs_an_address_beside_loopback(start_proxy):
    result = run(BUILD / "bin/sdproxy", "--set=admin.listen=off", f"--set=server.listen=127.0.0.1:{free_port()}", "--set=server.transports=verbs", status=1)
    assert "RDMA has no loopback" in result.stderr
    proxy = start_proxy("server.transports = ['tcp', 'verbs']", listen=["127.0.0.1", HOST])
    assert connects(HOST, proxy.port) and proxy.metric("listening", transport=TRANSPORT) == 1
