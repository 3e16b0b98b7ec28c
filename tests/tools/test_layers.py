"""The check that keeps the folders of proxy/ depending one way."""

import pytest
from support.env import ROOT, run

pytestmark = [pytest.mark.local, pytest.mark.unsanitized]


@pytest.mark.parametrize("header, status", [("proxy/http/url.hpp", 0), ("proxy/server/worker.hpp", 1), ("../server/worker.hpp", 1)])
def test_a_folder_may_include_only_what_it_uses(tmp, header, status):
    (tmp / "body.cpp").write_text(f'#include "{header}"\n')
    result = run("cmake", f"-DFOLDER={tmp}", "-DUSES=http,io", "-P", ROOT / "cmake/CheckIncludes.cmake", status=status)
    assert (header in result.stderr) == bool(status)
