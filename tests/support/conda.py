"""Programs that Debian lacks. scripts/install-conda-tools puts them here, if it finds micromamba."""

import os

import pytest

from .env import RELEASE

TOOLS = RELEASE / "conda-tools/bin"


def tool(name):
    if not (TOOLS / name).exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} comes from conda-forge, and micromamba is not installed")
    return TOOLS / name
