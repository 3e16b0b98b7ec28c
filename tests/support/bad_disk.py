from .env import RELEASE


class BadDisk:
    """Steers bad_disk.cpp, which lists the modes."""

    def __init__(self, folder):
        self.link = folder / "bad-disk"
        self.env = {"LD_PRELOAD": str(RELEASE / "lib/libbad_disk.so"), "BAD_DISK": str(self.link), "ASAN_OPTIONS": "verify_asan_link_order=0"}

    def become(self, mode):
        self.link.unlink(missing_ok=True)
        if mode:
            self.link.symlink_to(mode)
