"""Every C library call that takes a descriptor, forks or starts a program is either replaced or in the manual."""

import re
import shutil

import pytest
from support.env import LIBSDP, ROOT, run

pytestmark = [pytest.mark.local, pytest.mark.unsanitized]

# How the headers name a descriptor, or a structure that holds one.
DESCRIPTOR = r"\bint (?:\*\s*)?\w*(?:fd|fildes|pipedes|amaster)\w*|\bstruct (?:pollfd|aiocb\w*)\b|\bfd_set\b"
PROCESS = r"fork|^clone$|^f?exec[lv]|spawnp?$|^(?:daemon|system|popen|wordexp|syscall)$|^r(?:cmd|exec)|^(?:_|quick_|pthread_|thrd_)?[eE]xit$"


def symbols(library):
    """Each name that a new program can link to, and its address."""
    rows = (line.split() for line in run("nm", "-D", "--defined-only", library).stdout.splitlines())
    return {name.split("@")[0]: address for address, _, name in rows if "PRIVATE" not in name and name.count("@") != 1}


def c_library():
    return symbols(next(line.split()[2] for line in run("ldd", LIBSDP).stdout.splitlines() if "libc.so" in line))


def test_only_c_library_calls_are_exported():
    assert {"connect", "__read_chk", "fcntl64"} < set(symbols(LIBSDP)) < set(c_library())


def test_every_other_name_of_a_replaced_call_is_replaced_too():
    theirs, ours = c_library(), symbols(LIBSDP)
    assert {name for name, address in theirs.items() if address in {theirs[one] for one in ours}} == set(ours)


@pytest.mark.skipif(not shutil.which("dpkg"), reason="needs dpkg, to list the C library's headers")
def test_every_call_that_could_meet_a_socket_is_replaced_or_in_the_manual():
    headers = [name for name in run("dpkg", "-L", "libc6-dev").stdout.split() if name.endswith(".h")]
    source = "".join(f'#include "{name}"\n' for name in headers if not re.search(r"/(bits|gnu|finclude)/|regexp.h|sys/(elf|vm86).h", name))
    text = run("gcc", "-E", "-P", "-w", "-O", "-D_GNU_SOURCE", "-D_FORTIFY_SOURCE=2", "-", input=source).stdout
    declared = re.findall(r"\bextern [^;{(]*?(\w+) *\(([^;{]*)[;{]", text)
    wanted = {name for name, parameters in declared if re.search(DESCRIPTOR, parameters) or re.search(PROCESS, name)} & set(c_library())
    assert {"read", "pwritev2", "aio_write", "daemon", "execle", "fsync"} < wanted, "the headers were not understood"
    manual = (ROOT / "docs/internals/calls.md").read_text()
    replaced, left_alone = (set(re.findall(r"`(\w+)`", "".join(re.findall(r"^\|.*?\|", part, re.MULTILINE)))) for part in manual.split("## Left to the C library"))
    ours = set(symbols(LIBSDP))

    def plain(names):
        """The manual names each call once, without its 64-bit, checked and underscored forms."""
        return {re.sub(r"^__|^_IO_|64v(?=2)|64|_chk$|_2$", "", name) for name in names}

    forgotten = plain(wanted - ours) - plain(left_alone)
    assert not forgotten, " ".join(sorted(forgotten))
    assert plain(replaced) == plain(ours) and not left_alone & ours
