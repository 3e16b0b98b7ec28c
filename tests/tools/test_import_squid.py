import tomllib
from collections import Counter

import pytest
from support.env import BUILD, ROOT, run
from support.squid import OUR_PORT, SQUID_PORT, USERS, Site, seeded_requests

SDPROXY = BUILD / "bin/sdproxy"


@pytest.fixture
def confs(tmp):
    for file in (ROOT / "tests/squid").iterdir():
        (tmp / file.name).write_text(file.read_text().replace("@FOLDER@", str(tmp)))
    (tmp / "passwords").write_text("".join(run("htpasswd", "-nbm", user, "pw").stdout.strip() + "\n" for user in USERS))
    return tmp


def verdicts(conf, folder, count):
    """Request -> (Squid's, ours)."""
    with Site() as site:
        site.start(conf, folder)
        return {request: tuple(site.verdict(port, *request) for port in [SQUID_PORT, OUR_PORT]) for request in seeded_requests(conf.name, count)}


@pytest.mark.lan
@pytest.mark.parametrize("name", ["/etc/squid/squid.conf", "campus.conf", "cluster.conf", "office.conf", "branch.conf", "legacy.conf"])
def test_real_squid_and_the_imported_config_give_the_same_verdicts(confs, name):
    both = verdicts(confs / name, confs, 1000)
    # To Squid, a request that no parent will take is a failure and not a denial.
    assert not {request: pair for request, pair in both.items() if (pair[0] == "served") != (pair[1] == "served")}
    tally = Counter(squids for squids, _ in both.values())
    assert tally["served"] > 25 and tally["refused"] > 25 and set(tally) <= {"served", "refused", "unreachable"}, tally


@pytest.mark.lan
def test_what_cannot_be_carried_over_allows_nothing_that_squid_denied(confs):
    (confs / "several.txt").write_text("pypi.test debian.test\n*.models.test\n")
    (confs / "odd.conf").write_text(f"""http_port 3128
        acl always time 00:00-23:59
        acl browsers browser Mozilla
        acl doubled urlpath_regex (s).*\\1
        acl several dstdomain "{confs}/several.txt"
        acl by_name dstdomain -n .ads.test
        acl corp dst 10.9.0.0/24
        acl lab src 10.1.0.0/16
        acl library src 192.168.1.0/24
        http_access deny lab always
        http_access deny library doubled
        http_access allow browsers
        http_access allow several
        http_access allow by_name
        http_access allow localhost !corp
        http_access deny all
        """)
    both = verdicts(confs / "odd.conf", confs, 600)
    assert not [request for request, (squids, ours) in both.items() if ours == "served" != squids]
    tally = Counter(both.values())
    assert tally["served", "served"] > 25 and tally["refused", "refused"] > 25, tally


def imported(folder, text, **options):
    (folder / "squid.conf").write_bytes(text.encode())
    return run(SDPROXY, "import-squid", folder / "squid.conf", **options)


@pytest.mark.local
def test_workers_macros_the_default_log_and_an_old_name(tmp):
    result = imported(tmp, """workers 4
        cache_dir aufs /cache1/squid${process_number} 1000 16 256
        cache_dir aufs /cache2/${service_name}/${process_number}/ 1000 16 256
        persistent_request_timeout 1 minute
        """)
    config = tomllib.loads(result.stdout)
    assert config["cache"] == {"disk_path": ["/cache1/squid-sdproxy", "/cache2/squid-sdproxy"], "disk_bytes_max": "8000MiB"}
    assert config["log"] == {"access": "stdout"} and config["http"]["idle_timeout_ms"] == 60000 and result.stderr.count("the space of all 4") == 2
    for line, wanted in [("access_log none", "off"), ("access_log daemon:/var/log/access-${process_number}.log squid", "/var/log/access.log")]:
        assert tomllib.loads(imported(tmp, line).stdout)["log"] == {"access": wanted}


@pytest.mark.local
def test_settings_carry_over_and_the_rest_is_listed(tmp):
    result = imported(tmp, """http_port 127.0.0.1:8080
        http_port 3129 intercept
        cache_dir aufs /var/spool/squid/ 1000 16 256
        read_timeout 2 minutes
        cache_peer up.test parent 8080 0 login=me:se%20cret
        cache_peer side.test sibling 3128 3130 login=me:hush
        acl many maxconn 50
        acl night time 20:00-23:00
        http_access deny many
        http_access allow night
        reply_body_max_size 10 MB
        delay_pools \x1b[2J1
        """)
    config = tomllib.loads(result.stdout)
    assert config["server"] == {"listen": ["127.0.0.1:8080"], "connections_per_client_max": 50}
    assert config["cache"] == {"disk_path": "/var/spool/squid-sdproxy", "disk_bytes_max": "1000MiB"}
    assert config["upstream"] == {"response_timeout_ms": 120000, "parents": [{"name": "up.test", "url": "http://up.test:8080", "user": "me", "password": "se cret"}]}
    assert {"name": "not carried over: squid.conf:11: reply_body_max_size 10 MB", "action": "deny"} in config["access"]["rules"]
    assert sorted(int(line.split(":")[2]) for line in result.stderr.splitlines()) == [2, 6, 8, 10, 11, 12]
    assert "hush" not in result.stdout + result.stderr and "\x1b" not in result.stdout + result.stderr
    (tmp / "sdproxy.toml").write_text(result.stdout)
    run(SDPROXY, "check", "--config", tmp / "sdproxy.toml")


@pytest.mark.local
def test_a_conf_reads_the_same_however_it_was_saved(confs):
    text = (confs / "cluster.conf").read_text()
    sloppy = "\ufeff" + "".join(f"{line}  \r\n" if line.startswith("#") else f"\t{line.replace(' ', '  ')} \r\n" for line in text.splitlines())
    assert imported(confs, sloppy).stdout == imported(confs, text).stdout


@pytest.mark.local
@pytest.mark.parametrize("text, message", [
    ("\nhttp_access allow friends", 'squid.conf:2: http_access allow friends: there is no acl "friends"'),
    ("HTTP_ACCESS deny all", "only in lower case"),
    ("http_access Deny all", "needs allow or deny"),
    ("include squid.conf", "nested more than 16 deep"),
    ("include missing.conf", "missing.conf: No such file"),
    ('acl a src "missing"\nhttp_access deny a', "missing: No such file"),
    ("acl a any-of a\nhttp_access deny a", "nested more than 8 deep"),
    ("# only a comment", "holds no directive"),
    ("# one line\rhttp_access allow all", "lone CR"),
])
def test_a_conf_that_is_wrong_names_its_line(tmp, text, message):
    result = imported(tmp, text, status=2)
    assert message in result.stderr and result.stdout == ""
