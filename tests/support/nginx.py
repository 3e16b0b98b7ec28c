import grp
import hashlib
import os
import pwd
import subprocess
import tempfile
from pathlib import Path

from .env import accepts_tcp, eventually, free_port, run, sized

PATTERN = bytes(range(251)) * 4200


def sha256(path):
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


class Nginx:
    """A real origin. /NAME may not be cached and /cached/NAME may; PUT stores a file."""

    def __init__(self, prefix=(), env=None, port=None, workers=1):
        self.folder = tempfile.TemporaryDirectory()
        self.root = Path(self.folder.name)
        self.root.chmod(0o777)
        self.port, self.tls_port, self.small_buffer_port = port or free_port(), free_port(), free_port()
        self.endpoint = f"127.0.0.1:{self.port}"
        for name, size in {"10": 10, "1k": 1024, "1m": 1 << 20}.items():
            (self.root / name).write_bytes(PATTERN[:size])
        self.certificate = self.root / "cert.pem"
        run("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-subj", "/CN=origin",
            "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", self.root / "key.pem", "-out", self.certificate)
        temporary = "".join(f"{kind}_temp_path {self.root}/.{kind};" for kind in ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"])
        # Not every build of nginx knows what this host calls that user's group.
        worker_user = f"user nobody {grp.getgrgid(pwd.getpwnam('nobody').pw_gid).gr_name};" if os.geteuid() == 0 else ""
        (self.root / "nginx.conf").write_text(f"""
            daemon off; {worker_user} pid {self.root}/pid; worker_processes {workers}; worker_rlimit_nofile 19000;
            events {{ worker_connections 19000; }}
            http {{
              access_log off; sendfile on; tcp_nopush on; keepalive_requests 100000000; client_max_body_size 0; {temporary}
              server {{
                listen {self.endpoint} backlog=16384; listen 127.0.0.1:{self.tls_port} ssl;
                listen 127.0.0.1:{self.small_buffer_port} backlog=16384 sndbuf=64k;
                ssl_certificate {self.certificate}; ssl_certificate_key {self.root}/key.pem;
                root {self.root}; autoindex on;
                location / {{ add_header Cache-Control no-store; dav_methods PUT; }}
                location /cached/ {{ alias {self.root}/; add_header Cache-Control max-age=86400; }}
              }}
            }}""")
        self.process = subprocess.Popen([*prefix, "nginx", "-e", "stderr", "-c", self.root / "nginx.conf"], env=env)
        eventually(lambda: accepts_tcp(self.tls_port))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait()
        self.folder.cleanup()

    def url(self, path):
        return f"http://{self.endpoint}{path}"

    def large_file(self):
        path = self.root / "large"
        if not path.exists():
            path.write_bytes(b"".join(index.to_bytes(4) + block for block in [os.urandom((1 << 18) - 4)] for index in range(sized(32, 256))))
        return path
