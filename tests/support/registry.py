"""What a real docker-registry needs to ask for tokens, and a service that gives them."""

import base64
import json
import secrets
import time

import jwt
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding

from .web import pki


def issue_token(request):
    if request.method == "POST":
        return 404, {}, b""
    user = base64.b64decode((request["Authorization"] or "Basic ")[6:]).decode().partition(":")[0]
    chain = [base64.b64encode(x509.load_pem_x509_certificate(pki().certificate.read_bytes()).public_bytes(Encoding.DER)).decode()]
    access = [{"type": "repository", "name": "team/image", "actions": ["pull", "push"] if user in ("ann", "bob") else []}]
    claims = {"iss": "tests", "sub": user, "aud": "registry", "exp": int(time.time()) + 300, "nbf": 0, "jti": secrets.token_hex(), "access": access}
    return 200, {}, json.dumps({"token": jwt.encode(claims, pki().key.read_bytes(), "ES256", {"x5c": chain})}).encode()


def config_with_tokens(folder, port, realm):
    (folder / "registry.yml").write_text(json.dumps({
        "version": 0.1, "storage": {"filesystem": {"rootdirectory": str(folder / "registry")}},
        "http": {"addr": f"127.0.0.1:{port}", "tls": {"certificate": str(pki().certificate), "key": str(pki().key)}},
        "auth": {"token": {"realm": realm, "service": "registry", "issuer": "tests", "rootcertbundle": str(pki().root)}}}))
    return folder / "registry.yml"
