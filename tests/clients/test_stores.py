"""skopeo on a real registry, and S3 on a real MinIO."""

import json
import os
import shutil

import botocore.config
import botocore.session
import pytest
from support.conda import tool
from support.doors import get, mirrored
from support.env import eventually, free_port, run
from support.packages import PAYLOAD, write_image
from support.registry import config_with_tokens, issue_token
from support.web import Meter, pki

BOTOCORE = """import sys, botocore.config, botocore.session
client = botocore.session.get_session().create_client("s3", "us-east-1", endpoint_url=sys.argv[1], config=botocore.config.Config(s3={"addressing_style": "path"}))
open("by-botocore", "wb").write(client.get_object(Bucket="data", Key="a b/c")["Body"].read())"""


def test_skopeo_on_a_registry_with_tokens(start_with_sites, start_server, web, run_as, tmp, door):
    web.answer, port, digest = issue_token, free_port(), write_image(tmp / "image")
    start_server(port, "docker-registry", "serve", config_with_tokens(tmp, port, web.url("/token", "other.test")))
    proxy = start_with_sites("[[sites]]\nprofile = 'oci'\nhosts = ['files.test', 'other.test']")
    with Meter(port) as registry:
        name = f"files.test:{registry.port}"
        if door == "mirror":
            return pull_as_containerd_does(proxy, name, tmp, digest, registry)
        copy = lambda user, *words, **options: run_as(proxy, user, "skopeo", "--insecure-policy", "copy", "--src-creds", f"{user}:x", "--dest-creds", f"{user}:x", *words, **options)
        copy("ann", f"dir:{tmp}/image", f"docker://{name}/team/image:1")
        for user, most in [("ann", 1.05), ("bob", 0.01)]:
            before = registry.sent
            copy(user, f"docker://{name}/team/image:1", "dir:pulled")
            assert (tmp / user / "pulled" / digest[7:]).read_bytes()[3:] == PAYLOAD and registry.sent - before <= most * len(PAYLOAD)
        assert "denied" in copy("eve", f"docker://{name}/team/image:1", "dir:pulled", status=1).stderr


def pull_as_containerd_does(proxy, name, tmp, digest, registry):
    """skopeo cannot put a path before /v2, so it only pushes here, and curl follows the mirror's challenge."""
    run("skopeo", "--insecure-policy", "copy", "--dest-tls-verify=false", "--dest-creds=ann:x", f"dir:{tmp}/image", f"docker://{name}/team/image:1",
        env={"PATH": os.environ["PATH"], "https_proxy": proxy.url})
    url = f"https://{name}/v2/team/image/blobs/{digest}?ns={name}"
    realm = get(proxy, "mirror", url)["WWW-Authenticate"].split('"')[1]
    assert realm.startswith(proxy.url)
    for user, status, most in [("ann", 200, 1.05), ("bob", 200, 0.01), ("eve", 401, 0.01)]:
        token, before = json.loads(run("curl", "-sf", f"-u{user}:x", realm).stdout)["token"], registry.sent
        reply = get(proxy, "mirror", url, {"Authorization": f"Bearer {token}"})
        assert reply.status == status and (reply.body[3:] == PAYLOAD) == (status == 200) and registry.sent - before <= most * len(PAYLOAD)


@pytest.mark.parametrize("door", ["intercepted"])
def test_an_image_is_pushed_again_after_it_was_collected(start_with_sites, start_server, run_as, tmp, door):
    port, digest = free_port(), write_image(tmp / "image")
    (tmp / "registry.yml").write_text(json.dumps({
        "version": 0.1, "storage": {"filesystem": {"rootdirectory": str(tmp / "registry")}, "delete": {"enabled": True}},
        "http": {"addr": f"127.0.0.1:{port}", "tls": {"certificate": str(pki().certificate), "key": str(pki().key)}}}))
    start_server(port, "docker-registry", "serve", tmp / "registry.yml")
    proxy, image = start_with_sites("[[sites]]\nprofile = 'oci'\nhosts = ['files.test']"), f"docker://files.test:{port}/team/image:1"
    for user in ["ann", "bob"]:
        skopeo = lambda *words: run_as(proxy, user, "skopeo", "--insecure-policy", *words)
        skopeo("copy", f"dir:{tmp}/image", image)
        skopeo("copy", image, "dir:pulled")
        assert (tmp / user / "pulled" / digest[7:]).read_bytes()[3:] == PAYLOAD
        skopeo("delete", image)
        run("docker-registry", "garbage-collect", tmp / "registry.yml")
        assert not list(tmp.glob("registry/**/blobs/**/data"))


def test_presigned_urls_on_minio(start_with_sites, start_server, run_as, tmp, door):
    minio, port = tool("minio"), free_port()
    (tmp / "certs").mkdir()
    shutil.copy(pki().certificate, tmp / "certs/public.crt")
    shutil.copy(pki().key, tmp / "certs/private.key")
    start_server(port, minio, "server", "--certs-dir", tmp / "certs", "--address", f"127.0.0.1:{port}", tmp / "minio",
                 env={"HOME": str(tmp), "MINIO_BROWSER": "off", "MINIO_UPDATE": "off", "MINIO_ROOT_USER": "the-key-id", "MINIO_ROOT_PASSWORD": "the-secret", "MINIO_CI_CD": "1"})
    proxy = start_with_sites(f"cache.disk_path = '{tmp}/cache'\n[[sites]]\nprofile = 's3'\nhosts = ['files.test']")

    def client(endpoint, secret="the-secret", **config):
        config = botocore.config.Config(signature_version="s3v4", s3={"addressing_style": "path"}, **config)
        return botocore.session.get_session().create_client("s3", "us-east-1", endpoint_url=f"https://{endpoint}", config=config, aws_access_key_id="the-key-id",
                                                            aws_secret_access_key=secret, verify=str(proxy.ca / "root.pem" if config.proxies else pki().root))

    owner, place = client(f"127.0.0.1:{port}", retries={"max_attempts": 9}), {"Bucket": "data", "Key": "a b/c"}
    owner.create_bucket(Bucket="data")
    owner.put_object(Body=PAYLOAD, Metadata={"note": "kept"}, **place)
    with Meter(port) as store:
        endpoint = f"files.test:{store.port}"

        def download(url, *words):
            before = store.sent
            status = run_as(proxy, "user", "curl", "-so", "got", "-w%{http_code}", mirrored(proxy, url) if door == "mirror" else url, *words).stdout
            return int(status), (tmp / "user/got").read_bytes(), (store.sent - before) / len(PAYLOAD)

        presigned = lambda seconds, secret="the-secret": client(endpoint, secret).generate_presigned_url("get_object", place, seconds)
        brief = presigned(8)  # Starting a client on a busy host takes seconds.
        for url, most in [(brief, 1.05), (presigned(601), 0.01)]:
            status, body, cost = download(url)
            assert status == 200 and body == PAYLOAD and cost <= most
        eventually(lambda: download(brief)[0] == 403)
        for url, *words in [(presigned(600, "wrong"),), (brief.split("?")[0],), (presigned(600), "--head")]:
            assert download(url, *words)[0] == 403

        # Here the range is among the signed fields.
        before, through = store.sent, client(endpoint, proxies={"https": proxy.url})
        assert through.get_object(Range="bytes=100-4000000", **place)["Body"].read() == PAYLOAD[100:4000001]
        assert through.get_object(**place)["Metadata"] == {"note": "kept"} and store.sent - before <= 0.01 * len(PAYLOAD)
        with pytest.raises(Exception, match="SignatureDoesNotMatch"):
            client(endpoint, "wrong", proxies={"https": proxy.url}).get_object(Range="bytes=100-4000000", **place)
        if door == "intercepted":
            # Each of these must start, and trust the proxy, by what `sdproxy env` sets.
            before, keys = store.sent, {"AWS_ACCESS_KEY_ID": "the-key-id", "AWS_SECRET_ACCESS_KEY": "the-secret"}
            run_as(proxy, "user", "rclone", "copyto", "--s3-provider=Minio", "--s3-env-auth", f"--s3-endpoint=https://{endpoint}", ":s3:data/a b/c", "by-rclone", env=keys)
            run_as(proxy, "user", "/usr/bin/python3", "-c", BOTOCORE, f"https://{endpoint}", env=keys)
            assert (tmp / "user/by-rclone").read_bytes() == (tmp / "user/by-botocore").read_bytes() == PAYLOAD and store.sent - before <= 0.01 * len(PAYLOAD)
    proxy.stop()
    assert not any(b"the-key-id" in path.read_bytes() for path in tmp.glob("cache/sdproxy-*"))
