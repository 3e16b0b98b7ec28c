"""A container image and a Python package, for real clients to download."""

import hashlib
import io
import json
import os
import zipfile

PAYLOAD = os.urandom(8 << 20)


def write_image(folder):
    folder.mkdir()

    def blob(kind, content):
        (folder / (digest := hashlib.sha256(content).hexdigest())).write_bytes(content)
        return {"mediaType": f"application/vnd.oci.image.{kind}", "digest": f"sha256:{digest}", "size": len(content)}

    layer = blob("layer.v1.tar+gzip", b"\x1f\x8b\x08" + PAYLOAD)
    config = blob("config.v1+json", json.dumps({"architecture": "amd64", "os": "linux", "rootfs": {"type": "layers", "diff_ids": [layer["digest"]]}}).encode())
    (folder / "manifest.json").write_text(json.dumps({"schemaVersion": 2, "mediaType": "application/vnd.oci.image.manifest.v1+json", "config": config, "layers": [layer]}))
    return layer["digest"]


def wheel_index(web, files_host):
    """Maps each path of an index that holds `demo` to its type and content."""
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as wheel:
        for name, content in {"demo/payload": PAYLOAD, "demo-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: demo\nVersion: 1\n", "demo-1.dist-info/RECORD": "",
                              "demo-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"}.items():
            wheel.writestr(name, content)
    path, content = "/packages/ab/demo-1-py3-none-any.whl", packed.getvalue()
    page = f'<!DOCTYPE html><a href="{web.url(path, files_host)}#sha256={hashlib.sha256(content).hexdigest()}">{path[13:]}</a>'
    return {"/simple/demo/": ("text/html", page.encode()), path: ("application/zip", content)}
