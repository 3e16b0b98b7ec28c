"""A mock of the Hugging Face Hub and of Xet storage, written from their published protocol."""

import hashlib
import json
import time

from .web import send_file

COMMIT = "c" * 40
CHUNK_BYTES, XORB_CHUNKS = 1 << 16, 768


class Hub:
    """One private repository, org/model, with config.json and a large model.bin."""

    def __init__(self, web, data):
        self.web, self.data, self.tokens, self.digest = web, data, {"hf_ann", "hf_bob"}, hashlib.sha256(data).hexdigest()
        chunks = [data[at:at + CHUNK_BYTES] for at in range(0, len(data), CHUNK_BYTES)]
        groups = [chunks[at:at + XORB_CHUNKS] for at in range(0, len(chunks), XORB_CHUNKS)]
        self.xorbs = {f"{number:064x}": (group, b"".join((b"\0" + len(chunk).to_bytes(3, "little")) * 2 + chunk for chunk in group))
                      for number, group in enumerate(groups, 1)}
        web.answer = lambda request: {"hub.test": self.hub, "cas.test": self.cas, "a.cdn.test": self.cdn}[request.host](request)

    def signed(self, path, user, more=""):
        return self.web.url(f"{path}?{more}Expires={int(time.time()) + 3600}&Signature=signed-{user}&Key-Pair-Id=K", "a.cdn.test")

    def hub(self, request):
        user = (request["Authorization"] or "").removeprefix("Bearer ")
        if user not in self.tokens:
            return 401, {"X-Error-Code": "RepoNotFound"}, b""
        if "/xet-read-token/" in request.path:
            cas, expiry = self.web.url("", "cas.test"), int(time.time()) + 3600
            fields = {"X-Xet-Cas-Url": cas, "X-Xet-Access-Token": f"xet-{user}", "X-Xet-Token-Expiration": expiry, "Content-Type": "application/json"}
            return 200, fields, json.dumps({"casUrl": cas, "accessToken": f"xet-{user}", "exp": expiry}).encode()
        if "/revision/" in request.path:
            return 200, {}, json.dumps({"id": "org/model", "sha": COMMIT, "siblings": [{"rfilename": "config.json"}, {"rfilename": "model.bin"}]}).encode()
        if "/tree/" in request.path:
            large = {"lfs": {"oid": self.digest, "size": len(self.data), "pointerSize": 1}, "xetHash": self.digest}
            return 200, {}, json.dumps([{"type": "file", "path": "config.json", "size": 2, "oid": COMMIT},
                                        {"type": "file", "path": "model.bin", "size": len(self.data), "oid": COMMIT} | large]).encode()
        if request.path.endswith("/config.json"):
            return send_file(request, b"{}", {"X-Repo-Commit": COMMIT})
        if not request.path.endswith("/model.bin"):
            return 404, {}, b""
        token_url = self.web.url(f"/api/models/org/model/xet-read-token/{COMMIT}", "hub.test")
        return 302, {"Location": self.signed(f"/xet-bridge-us/1/{self.digest}", user), "X-Repo-Commit": COMMIT, "X-Linked-Size": len(self.data),
                     "X-Linked-Etag": f'"{self.digest}"', "X-Xet-Hash": self.digest, "Link": f'<{token_url}>; rel="xet-auth"'}, b""

    def cas(self, request):
        user = (request["Authorization"] or "").removeprefix("Bearer xet-")
        if user not in self.tokens or not request.path.startswith("/v2/reconstructions/"):
            return 404 if user in self.tokens else 401, {}, b""
        first, _, last = (request["Range"] or "bytes=0-")[6:].partition("-")
        first, end = int(first), min(len(self.data), int(last or 1 << 60) + 1)
        if first >= end:
            return 416, {}, b""
        terms, xorbs = [], {}
        for number, (name, (chunks, content)) in enumerate(self.xorbs.items()):
            start, stop = max(0, first // CHUNK_BYTES - number * XORB_CHUNKS), min(len(chunks), (end - 1) // CHUNK_BYTES + 1 - number * XORB_CHUNKS)
            if start < stop:
                span = {"start": start * (CHUNK_BYTES + 8), "end": min(len(content), stop * (CHUNK_BYTES + 8)) - 1}
                terms.append({"hash": name, "unpacked_length": sum(map(len, chunks[start:stop])), "range": {"start": start, "end": stop}})
                url = self.signed(f"/xorb/default/{name}", user, f"X-Xet-Signed-Range=bytes%3D{span['start']}-{span['end']}&")
                xorbs[name] = [{"url": url, "ranges": [{"chunks": terms[-1]["range"], "bytes": span}]}]
        return 200, {"Content-Type": "application/json"}, json.dumps({"offset_into_first_range": first % CHUNK_BYTES, "terms": terms, "xorbs": xorbs}).encode()

    def cdn(self, request):
        is_xorb = request.path.startswith("/xorb/")
        if (request.query.get("Signature", "").removeprefix("signed-") not in self.tokens or request.method != "GET" or request["Authorization"]
                or (is_xorb and request["Range"] != request.query["X-Xet-Signed-Range"])):
            return 403, {}, b""
        return send_file(request, self.xorbs[request.path[-64:]][1] if is_xorb else self.data)
