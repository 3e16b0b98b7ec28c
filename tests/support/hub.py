"""A mock of the Hugging Face Hub, of Xet's index and of its CDN.

It has the fields and refusals that were captured from the real ones on 2026-10-23, with huggingface_hub 2.2.0 and
hf_xet 1.7.0, in github.com/stubbi/openxet: compat/fixtures/hub/ (steps 26, 27, 29 and 35), and
compat/fixtures/s8/hf-mirror-probes.txt.
"""

import base64
import hashlib
import hmac
import itertools
import json
import random
import re
import secrets
import time
from email.utils import formatdate
from urllib.parse import urlencode

from .web import send_file

COMMIT, REPO_ID, CONFIG = "c" * 40, "6a" * 12, b'{"layers": 1}\n'
HARNESSES = b'{"harnesses": {}}'
CHUNK_BYTES, XORB_CHUNKS = 1 << 16, 1023
TO_CLOUDFRONT, FROM_CLOUDFRONT = str.maketrans("+=/", "-_~"), str.maketrans("-_~", "+=/")
CORS_VARY = "origin, access-control-request-method, access-control-request-headers"
EXPOSED = "X-Repo-Commit,X-Request-Id,X-Error-Code,X-Error-Message,X-Total-Count,ETag,Link,Accept-Ranges,Content-Range,X-Linked-Size,X-Linked-ETag,X-Xet-Hash"
TEXT, JSON = "text/plain; charset=utf-8", "application/json; charset=utf-8"


def hash_of(data):
    return hashlib.blake2s(data).hexdigest()


def packed(chunk, scheme):
    """As huggingface.co/docs/xet/xorb has it: plain, as an LZ4 frame, or that with the bytes in four groups."""
    stored = chunk
    if scheme:
        import lz4.frame  # The demo does without it.
        stored = lz4.frame.compress(chunk if scheme == 1 else b"".join(chunk[group::4] for group in range(4)))
    return b"\0" + len(stored).to_bytes(3, "little") + bytes([scheme]) + len(chunk).to_bytes(3, "little") + stored


class Hub:
    """One private repository, org/model, with config.json and a large model.bin."""

    def __init__(self, web, data, users=("ann", "bob", "cat"), schemes=(0,)):
        self.web, self.data, self.users, self.key = web, data, set(users), secrets.token_bytes()
        self.sha256, self.xet_hash, self.xorb_fields = hashlib.sha256(data).hexdigest(), hash_of(data), {}
        chunks = [data[at:at + CHUNK_BYTES] for at in range(0, len(data), CHUNK_BYTES)]
        self.xorbs, self.chunk_starts = {}, {}
        for group in (chunks[at:at + XORB_CHUNKS] for at in range(0, len(chunks), XORB_CHUNKS)):
            # A xorb ends in a footer, which no signed range reaches.
            stored = list(map(packed, group, itertools.cycle(schemes)))
            content = b"".join(stored) + bytes(40 * len(group) + 96)
            self.chunk_starts[hash_of(content)] = [0, *itertools.accumulate(map(len, stored))]
            self.xorbs[hash_of(content)] = group, content
        web.answer = lambda request: {"hub.test": self.hub, "cas.test": self.cas, "a.cdn.test": self.cdn}[request.host](request)

    @property
    def site(self):
        return f"[[sites]]\nprofile = 'huggingface'\nhosts = ['hub.test:{self.web.port}', 'cas.test', '.cdn.test']"

    def signature_of(self, policy):
        return hmac.new(self.key, policy.encode(), "sha256").hexdigest()

    def signed(self, path, user, parameters, byte_range=None):
        shuffled = [*parameters.items(), ("user_id", hash_of(user.encode())[:24]), ("xip", secrets.token_urlsafe(12))]
        random.shuffle(shuffled)
        resource, expiry = self.web.url(f"{path}?{urlencode(shuffled)}", "a.cdn.test"), int(time.time()) + 3600
        condition = {"DateLessThan": {"EpochTime": expiry}} | ({"ByteRange": {"ExpectedHeader": byte_range}} if byte_range else {})
        policy = json.dumps({"Statement": [{"Resource": resource.replace("?", "\\?"), "Condition": condition}]})
        policy = base64.b64encode(policy.encode()).decode().translate(TO_CLOUDFRONT)
        return f"{resource}&Expires={expiry}&Policy={policy}&Signature={self.signature_of(policy)}&Key-Pair-Id=K&Hash-Algorithm=SHA256"

    def xorb_url(self, name, user, byte_range, session=None):
        return self.signed(f"/xorbs/default/{name}", user, {"repo_id": REPO_ID} | ({"X-Xet-Session-Id": session} if session else {}), f"bytes={byte_range}")

    def hub(self, request):
        status, fields, body = self.hub_reply(request, (request["Authorization"] or "").removeprefix("Bearer hf_"))
        bucket, quota = ("api", 1000) if request.path.startswith("/api/") else ("resolvers", 5000)
        weak_tag = {} if status == 302 else {"ETag": f'W/"{len(body):x}-{hash_of(bytes(body))[:27]}"'}
        return status, weak_tag | {
            "Connection": "keep-alive", "Date": formatdate(usegmt=True), "X-Powered-By": "huggingface-moon", "X-Request-Id": f"Root=1-{secrets.token_hex(16)}",
            "RateLimit": f'"{bucket}";r={quota - 1};t=208', "RateLimit-Policy": f'"fixed window";"{bucket}";q={quota};w=300',
            "cross-origin-opener-policy": "same-origin", "Referrer-Policy": "strict-origin-when-cross-origin", "Access-Control-Max-Age": 86400,
            "Access-Control-Allow-Origin": self.web.url("", "hub.test"), "Vary": "Origin", "Access-Control-Expose-Headers": EXPOSED,
            "X-Cache": f"{'Miss' if status < 400 else 'Error'} from cloudfront", "Via": "1.1 a.cloudfront.net (CloudFront)", "X-Amz-Cf-Pop": "CDG52-P7",
            "Alt-Svc": 'h3=":443"; ma=86400', "X-Amz-Cf-Id": secrets.token_urlsafe(40), "Strict-Transport-Security": "max-age=31536000"} | fields, body

    def hub_reply(self, request, user):
        as_json = lambda value, fields={}: (200, {"Content-Type": JSON} | fields, json.dumps(value).encode())
        if request.path == "/api/agent-harnesses":  # Not in those captures. Public logs show a 200, for no token.
            return 200, {"Content-Type": JSON}, HARNESSES
        if user not in self.users:
            refusal = "Invalid username or password."
            return 401, {"Content-Type": TEXT, "X-Error-Message": refusal, "WWW-Authenticate": 'Bearer realm="Authentication required", charset="UTF-8"'}, refusal.encode()
        cas, config_id = self.web.url("", "cas.test"), hashlib.sha1(b"blob %d\0" % len(CONFIG) + CONFIG).hexdigest()
        if "/xet-read-token/" in request.path:
            token, expiry = f"xet-{user}", int(time.time()) + 900
            return as_json({"casUrl": cas, "exp": expiry, "accessToken": token}, {"X-Xet-Cas-Url": cas, "X-Xet-Token-Expiration": expiry, "X-Xet-Access-Token": token})
        if "/revision/" in request.path:
            return as_json({"id": "org/model", "sha": COMMIT, "siblings": [{"rfilename": "config.json"}, {"rfilename": "model.bin"}]})
        if "/tree/" in request.path:
            large = {"lfs": {"oid": self.sha256, "size": len(self.data), "pointerSize": 134}, "xetHash": self.xet_hash}
            return as_json([{"type": "file", "oid": config_id, "size": len(CONFIG), "path": "config.json"},
                            {"type": "file", "oid": COMMIT, "size": len(self.data), "path": "model.bin"} | large])
        if request.path.endswith("/config.json"):
            return send_file(request, CONFIG, {"Content-Type": TEXT, "ETag": f'"{config_id}"', "X-Repo-Commit": COMMIT, "Content-Security-Policy": "default-src 'none'; sandbox",
                                               "Content-Disposition": "inline; filename*=UTF-8''config.json; filename=\"config.json\";"})
        if not request.path.endswith("/model.bin"):
            return 404, {"Content-Type": TEXT, "X-Error-Code": "EntryNotFound", "X-Error-Message": "Entry not found"}, b"Entry not found"
        location = self.signed(f"/xet-bridge-us/{REPO_ID}/{self.xet_hash}", user, {
            "X-Xet-Cas-Uid": hash_of(user.encode())[:24], "response-content-type": "application/octet-stream",
            "response-content-disposition": "inline; filename*=UTF-8''model.bin; filename=\"model.bin\";"})
        token_url = self.web.url(f"/api/models/org/model/xet-read-token/{COMMIT}", "hub.test")
        return 302, {"Content-Type": TEXT, "Location": location, "Vary": "Origin, Accept", "X-Repo-Commit": COMMIT, "Accept-Ranges": "bytes", "X-Hub-Cache": "MISS",
                     "X-Linked-Size": len(self.data), "X-Linked-ETag": f'"{self.sha256}"', "Cache-Control": "no-store", "X-Xet-Hash": self.xet_hash,
                     "Link": f'<{token_url}>; rel="xet-auth", <{cas}/v1/reconstructions/{self.xet_hash}>; rel="xet-reconstruction-info"'}, f"Found. Redirecting to {location}".encode()

    def cas(self, request):
        status, fields, body = self.cas_reply(request, (request["Authorization"] or "").removeprefix("Bearer xet-"))
        return status, {"Date": formatdate(usegmt=True), "Content-Type": TEXT, "Connection": "keep-alive", "Vary": "accept-encoding", "vary": CORS_VARY,
                        "x-request-id": secrets.token_hex(13), "access-control-allow-credentials": "true", "access-control-expose-headers": "x-xet-file-size"} | fields, body

    def cas_reply(self, request, user):
        if user not in self.users:
            return 401, {}, b"(4) Unauthorized"
        if request.path != f"/v2/reconstructions/{self.xet_hash}":
            return 404, {}, b"(1) not found"
        first, _, last = (request["Range"] or "bytes=0-")[6:].partition("-")
        first, end = int(first), min(len(self.data), int(last or 1 << 60) + 1)
        if first >= end:
            return 416, {}, b"(12) invalid range"
        terms, xorbs = [], {}
        for number, (name, (chunks, _)) in enumerate(self.xorbs.items()):
            start, stop = max(0, first // CHUNK_BYTES - number * XORB_CHUNKS), min(len(chunks), (end - 1) // CHUNK_BYTES + 1 - number * XORB_CHUNKS)
            if start < stop:
                span = {"start": self.chunk_starts[name][start], "end": self.chunk_starts[name][stop] - 1}
                terms.append({"hash": name, "unpacked_length": sum(map(len, chunks[start:stop])), "range": {"start": start, "end": stop}})
                url = self.xorb_url(name, user, f"{span['start']}-{span['end']}", request["X-Xet-Session-Id"])
                xorbs[name] = [{"url": url, "ranges": [{"chunks": terms[-1]["range"], "bytes": span}]}]
        return 200, {"Content-Type": "application/json", "x-xet-file-size": len(self.data)}, json.dumps(
            {"offset_into_first_range": first % CHUNK_BYTES, "terms": terms, "xorbs": xorbs}).encode()

    def cdn_refusal(self, request):
        policy = request.query.get("Policy", "")
        if request.query.get("Signature") != self.signature_of(policy) or request["Authorization"]:
            return "invalid signature"
        statement = json.loads(base64.b64decode(policy.translate(FROM_CLOUDFRONT)))["Statement"][0]
        if statement["Resource"].replace("\\?", "?") != self.web.url(request.target.partition("&Expires=")[0], "a.cdn.test"):
            return "invalid resource"
        if not (allowed := statement["Condition"].get("ByteRange")):
            return None
        if not request["Range"]:
            return "ParsingError: expected range header"
        wanted, spans = re.fullmatch(r"bytes=(\d+)-(\d+)", request["Range"]), re.findall(r"(\d+)-(\d+)", allowed["ExpectedHeader"])
        return None if wanted and any(int(low) <= int(wanted[1]) and int(wanted[2]) <= int(high) for low, high in spans) else "invalid range"

    def cdn(self, request):
        if refusal := self.cdn_refusal(request):
            return 403, {}, f"Auth failed: {refusal}".encode()
        status, fields, body = send_file(request, self.xorbs[request.path[-64:]][1] if request.path.startswith("/xorbs/") else self.data, {"ETag": "none"})
        del fields["ETag"]
        return status, fields | {"x-cache-status": "Miss", "content-disposition": request.query.get("response-content-disposition", "attachment"), "vary": CORS_VARY,
                                 "access-control-allow-origin": "*", "access-control-expose-headers": "*", "x-request-id": secrets.token_hex(13),
                                 "x-hf-cdn-pop": "aws-eu-west-3", "date": formatdate(usegmt=True)} | self.xorb_fields, body
