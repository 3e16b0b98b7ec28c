"""Each proxy with its best fair config: one worker, no access log, origin keep-alive, and a cache only if asked."""

import contextlib
import os
import signal
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from support.env import RELEASE, accepts_tcp, eventually, free_port, run


@dataclass(frozen=True)
class Setup:
    folder: Path
    port: int
    origin: str
    cache: bool
    tunnel: bool
    disk: Path | None = None  # For a disk store, of 3 GiB.
    host: str = "127.0.0.1"  # These two are for Squid and nginx.
    collapse: bool = False  # Clients that miss together wait for one fetch.

    def write(self, name: str, text: str) -> str:
        (self.folder / name).write_text(text + "\n")
        return str(self.folder / name)


def sdproxy(setup: Setup, program: Path = RELEASE / "bin/sdproxy") -> list[str]:
    settings = [f"server.listen=127.0.0.1:{setup.port}", "server.workers=1", "admin.listen=off",
                f"cache.enabled={str(setup.cache).lower()}", "access.connect_ports=1-65535"]
    settings += [f"cache.disk_path={setup.disk}", "cache.disk_bytes_max=3GiB"] if setup.disk else []
    return [str(program), *(f"--set={one}" for one in settings)]


def squid(setup: Setup, tls: str = "") -> list[str]:
    store = f"maximum_object_size 2 GB\ncache_dir aufs {setup.disk} 3072 1 1" if setup.disk else ""
    command = ["squid", "-N", "-n", f"bench{setup.port}", "-f", setup.write("squid.conf", f"""
http_port {setup.host}:{setup.port} {tls}
collapsed_forwarding {"on" if setup.collapse else "off"}
http_access allow all
{"cache_mem 256 MB" if setup.cache else "cache deny all"}
{store}
access_log none
cache_log /dev/null
pid_filename none
pinger_enable off
visible_hostname bench.test
dns_nameservers 127.0.0.1
max_filedescriptors 19000
read_ahead_gap 256 KB""")]
    if setup.disk:
        run(*command, "-z")
    return command


def traffic_server(setup: Setup) -> list[str]:
    setup.write("storage.config", f"{setup.disk} 3G" if setup.disk else f"{setup.folder} 256M")
    setup.write("ip_allow.yaml", "ip_allow: [{apply: in, ip_addrs: 127.0.0.1, action: allow, methods: ALL}]")
    setup.write("remap.config", "")
    records = {
        "http.server_ports": f"{setup.port}:ip-in=127.0.0.1", "http.connect_ports": "1-65535", "url_remap.remap_required": 0,
        "reverse_proxy.enabled": 0, "exec_thread.autoconfig": 0, "exec_thread.limit": 1, "accept_threads": 0, "log.logging_enabled": 0,
        "http.cache.http": int(setup.cache), "http.wait_for_cache": 1, "net.connections_throttle": 19000, "admin.user_id": "#-1",
        "local_state_dir": str(setup.folder), "log.logfile_dir": str(setup.folder), "dns.nameservers": "127.0.0.1", "dns.resolv_conf": "NULL",
        "crash_log_helper": "NULL", "http.server_session_sharing.pool": "thread", "http.default_buffer_size": 10}
    setup.write("records.config", "\n".join(f"CONFIG proxy.config.{key} {'INT' if isinstance(value, int) else 'STRING'} {value}" for key, value in records.items()))
    return ["env", f"PROXY_CONFIG_CONFIG_DIR={setup.folder}", "traffic_server"]


def nginx(setup: Setup, tls: str = "") -> list[str]:
    temporary = "".join(f"{kind}_temp_path {setup.disk or setup.folder}/{kind};" for kind in ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"])
    return ["nginx", "-e", "stderr", "-c", setup.write("nginx.conf", f"""
        daemon off; pid {setup.folder}/pid; worker_processes 1; worker_rlimit_nofile 19000;
        events {{ worker_connections 19000; multi_accept on; }}
        http {{
          access_log off; keepalive_requests 100000000; open_file_cache max=100; {temporary}
          proxy_cache_path {setup.disk or setup.folder}/cache keys_zone=bench:1m max_size=3g;
          {"sendfile on; tcp_nopush on; aio threads; aio_write on;" if setup.disk else ""}
          upstream origin {{ server {setup.origin}; keepalive 6000; keepalive_requests 100000000; }}
          server {{
            listen {setup.host}:{setup.port} backlog=16384 {tls};
            location / {{
              proxy_pass http://origin; proxy_http_version 1.1; proxy_set_header Connection "";
              {"proxy_cache_lock on; proxy_cache_lock_timeout 1h; proxy_cache_lock_age 1h;" if setup.collapse else ""}
              {"proxy_cache bench;" if setup.cache else "proxy_buffering off;"}
              {"proxy_buffer_size 256k; proxy_buffers 4 256k;" if setup.disk or not setup.cache else ""}
            }}
          }}
        }}""")]


def varnish(setup: Setup) -> list[str]:
    parameters = ["thread_pools=1", "thread_pool_min=200", "thread_queue_limit=20000", "listen_depth=16384"]
    return ["varnishd", "-F", "-j", "none", "-n", f"{setup.folder}/work", "-a", f"127.0.0.1:{setup.port}", "-b", setup.origin,
            "-s", f"file,{setup.disk}/store,3G" if setup.disk else "malloc,256M", *(f"-p{one}" for one in parameters)]


def haproxy(setup: Setup) -> list[str]:
    caching = "http-request cache-use bench\n  http-response cache-store bench" if setup.cache else ""
    return ["haproxy", "-db", "-f", setup.write("haproxy.cfg", f"""
global
  nbthread 1
  maxconn 6000
  maxpipes 2000
  tune.pipesize 262144
cache bench
  total-max-size 64
  max-age 86400
listen proxy
  bind 127.0.0.1:{setup.port}
  {"mode tcp" if setup.tunnel else "mode http"}
  {"" if setup.tunnel else "http-reuse always"}
  option splice-response
  timeout client 60s
  timeout server 60s
  timeout connect 10s
  {caching}
  server origin {setup.origin}""")]


def tinyproxy(setup: Setup) -> list[str]:
    return ["tinyproxy", "-d", "-c", setup.write("tinyproxy.conf", f"Port {setup.port}\nListen 127.0.0.1\nMaxClients 6000\nLogLevel Critical\nTimeout 60")]


@dataclass(frozen=True)
class Contender:
    name: str
    command: Callable[[Setup], list[str]]
    transport: str = "tcp"


OURS = [Contender("sdproxy local", sdproxy, "local"), Contender("sdproxy tcp", sdproxy)]
PEERS = [Contender("HAProxy", haproxy), Contender("nginx", nginx), Contender("Traffic Server", traffic_server), Contender("Squid", squid),
         Contender("Varnish", varnish), Contender("tinyproxy", tinyproxy)]
DISK_PEERS = [one for one in PEERS if one.name in ("nginx", "Traffic Server", "Squid", "Varnish")]


def other_build(program: Path) -> list[Contender]:
    return [Contender(f"{one.name}, other build", partial(sdproxy, program=program), one.transport) for one in OURS]


@contextlib.contextmanager
def started(contender: Contender, core: int | None, origin: str, cache: bool, tunnel: bool, disk: Path | None = None) -> Iterator[tuple[int, str]]:
    """Yields its process id and address."""
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        os.chmod(folder, 0o777)
        setup = Setup(Path(folder), free_port(), origin, cache, tunnel, disk)
        process = subprocess.Popen([*([] if core is None else ["taskset", "-c", str(core)]), *contender.command(setup)], stdout=subprocess.DEVNULL,
                                   stderr=subprocess.DEVNULL, start_new_session=True)
        try:
            eventually(lambda: accepts_tcp(setup.port))
            yield process.pid, f"127.0.0.1:{setup.port}"
        finally:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
