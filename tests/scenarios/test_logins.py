"""Passwords under load and across reloads."""

import pytest
from support.env import IN_GUEST, run
from support.wire import basic

pytestmark = pytest.mark.hosted
# The cost is in the hash's own text. No password matches this one, and checking any takes a tenth of a second or more.
SLOW = f"slow:$2y${9 if IN_GUEST else 11:02}${'a' * 53}\n"


def entry(user, password="pw"):
    return run("htpasswd", "-nbs", user, password).stdout


@pytest.fixture
def start_with_passwords(start_proxy, tmp):
    def start(passwords, config=""):
        (tmp / "passwords").write_text(passwords)
        return start_proxy(f"access.password_file = '{tmp}/passwords'\n{config}", workers=1)

    return start


def test_a_reload_checks_again_only_the_passwords_that_changed(start_with_passwords, nginx, tmp):
    kept = entry("USER").split(":")[1]
    users = [f"user{number}" for number in range(400)]
    passwords = SLOW + "".join(f"{user}:{kept}" for user in users)
    proxy = start_with_passwords(passwords + entry("changed") + entry("removed"))
    client = proxy.connect()

    def status(credentials):
        return client.get(nginx.url("/cached/10"), basic(credentials)).message().status

    assert {status(f"{user}:pw") for user in [*users, "changed", "removed"]} == {200} and status("added:pw") == 407
    (tmp / "passwords").write_text(passwords + entry("changed", "new") + entry("added"))
    proxy.reload()
    # These keep the checker busy, so any user who is checked again must queue, and the queue holds 256.
    blockers = [proxy.get(nginx.url("/10"), basic(f"slow:{number}")) for number in range(8)]
    busy = [proxy.get(nginx.url("/cached/10"), basic(f"{user}:pw")) for user in users]
    assert {one.message().status for one in busy} == {200} and {one.message().status for one in blockers} == {407}
    assert [status(one) for one in ["changed:pw", "changed:new", "removed:pw", "added:pw"]] == [407, 200, 407, 200]


def test_wrong_passwords_from_clients_that_leave_hold_up_no_login(start_with_passwords, nginx):
    proxy = start_with_passwords(SLOW + entry("ann"))
    for number in range(300):
        proxy.get(nginx.url("/10"), basic(f"slow:{number}")).close()
    proxy.await_metric("connections", 0)  # Checking them all would take longer than this waits.
    assert proxy.get(nginx.url("/10"), basic("ann:pw")).message().status == 200


def test_a_client_that_has_closed_its_sending_side_can_log_in(start_with_passwords, nginx):
    client = start_with_passwords(entry("ann")).get(nginx.url("/10"), basic("ann:pw"))
    client.half_close()
    assert client.message().status == 200


@pytest.mark.parametrize("rules, status", [
    ("", 404),
    ("access.default = 'deny'\naccess.rules = [{ action = 'allow', users = ['*'] }]", 404),
    ("access.rules = [{ action = 'allow', methods = ['PURGE'], users = ['ann'] }]", 407),
])
def test_purge_from_this_host_needs_no_password_unless_a_rule_asks(start_with_passwords, nginx, rules, status):
    assert start_with_passwords(entry("ann"), rules).connect().request("PURGE", nginx.url("/10")).message().status == status


def test_letter_case_in_a_user_name_is_a_setting(start_with_passwords, nginx):
    proxy = start_with_passwords(entry("alice"))
    strict = proxy.file.read_text()
    for config, status in [(strict, 407), (strict + "access.lower_case_user_names = true", 200), (strict, 407)]:
        proxy.reload(config)
        assert proxy.get(nginx.url("/10"), basic("Alice:pw")).message().status == status
