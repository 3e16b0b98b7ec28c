"""What the makers of TLS libraries think of our certificates."""

import os

import pytest
from support.conda import tool
from support.env import RELEASE, run
from support.web import Web, pki

PYTHON = """import ssl, sys, urllib.request
context = ssl.create_default_context(); context.verify_flags |= ssl.VERIFY_X509_STRICT
print(urllib.request.urlopen(sys.argv[1], context=context).read().decode())"""
NODE = """const url = new URL(process.argv[1]), proxy = new URL(process.env.https_proxy);
require('http').request({host: proxy.hostname, port: proxy.port, method: 'CONNECT', path: url.host}).on('connect', (_, socket) =>
  require('https').get(url, {createConnection: () => require('tls').connect({socket, host: url.hostname, servername: /^\\d/.test(url.hostname) ? undefined : url.hostname})},
    reply => reply.pipe(process.stdout))).end()"""
GO = """package main
import ("io"; "net/http"; "net/url"; "os")
func main() {
  proxy, _ := url.Parse(os.Getenv("https_proxy"))
  reply, err := (&http.Client{Transport: &http.Transport{Proxy: http.ProxyURL(proxy), ForceAttemptHTTP2: true}}).Get(os.Args[1])
  if err != nil { panic(err) }
  io.Copy(os.Stdout, reply.Body)
}"""
JAVA = """class Get { public static void main(String[] words) throws Exception {
  var proxy = java.net.URI.create(System.getenv("https_proxy"));
  var through = new java.net.Proxy(java.net.Proxy.Type.HTTP, new java.net.InetSocketAddress(proxy.getHost(), proxy.getPort()));
  java.net.URI.create(words[0]).toURL().openConnection(through).getInputStream().transferTo(System.out); } }"""


def command_of(client, tmp, ca):
    if client == "go":
        (tmp / "get.go").write_text(GO)
        run("go", "build", "-o", tmp / "get", tmp / "get.go", env=os.environ | {"GOCACHE": str(RELEASE / "go-cache"), "CGO_ENABLED": "0", "HOME": str(tmp)})
        return [tmp / "get"]
    if client == "java":
        (tmp / "Get.java").write_text(JAVA)
        run("javac", tmp / "Get.java")
        run("keytool", "-importcert", "-noprompt", "-keystore", tmp / "roots", "-storepass", "public", "-file", ca / "root.pem")
        return ["java", f"-Djavax.net.ssl.trustStore={tmp}/roots", "-Djavax.net.ssl.trustStorePassword=public", "-cp", tmp, "Get"]
    return [tool("python"), "-c", PYTHON] if client == "python" else {"curl": ["curl", "-sS"], "node": ["node", "-e", NODE]}[client]


@pytest.mark.parametrize("client", ["curl", "python", "node", "go", "java"])
def test_ours_are_accepted_but_not_for_an_unlisted_name(start_with_sites, start_proxy, web, tmp, client):
    web.answer = lambda _: (200, {"Connection": "close"}, b"hello")
    proxy = start_with_sites()
    command = command_of(client, tmp, proxy.ca)

    def fetch(through, url, **options):
        return run(proxy.program, "--config", proxy.file, "env", "--proxy", through.url, "--", *command, url, env={"PATH": os.environ["PATH"]}, **options)

    assert fetch(proxy, web.url(host="a.cdn.test")).stdout.strip() == "hello" and proxy.metric("https_requests_total", door="intercepted") == 1

    # As a thief of the proxy's key would sign them. The first shows that only the name is at fault in the others.
    tunnelling = start_proxy(proxy.file.read_text().replace("https.ca_path", "# "))
    for host in ["files.test", "unlisted.test", "127.0.0.1"]:
        certificate, key = pki().issue("forged", [host], issuer=(proxy.ca / "intermediate.pem", proxy.ca / "intermediate.key"))
        certificate.write_text(certificate.read_text() + (proxy.ca / "intermediate.pem").read_text())
        with Web(web.answer, (certificate, key)) as impostor:
            result = fetch(tunnelling, impostor.url(host=host), status=None)
            assert (result.returncode == 0) == bool(impostor.requests) == (host == "files.test"), result.stderr
            assert host == "files.test" or any(word in result.stderr for word in ["subtree", "constraint", "not authorized to sign"]), result.stderr
