"""Packages of another Debian release, unpacked into a folder. The machine's own packages and lists stay as they are."""

import platform
import tempfile
from pathlib import Path

from .machine import run

KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")
# Each file and folder that apt would otherwise share with the machine.
PRIVATE_PLACES = {
    "Etc::sourcelist": "sources.list",
    "Etc::sourceparts": "parts",
    "State::lists": "lists",
    "State::status": "status",
    "State::extended_states": "marks",
    "Cache": ".",
    "Cache::archives": "debs",
}


def is_debian():
    """Only a Debian machine has a mirror that holds Debian's other releases, and the keys that sign them."""
    return KEYRING.exists() and platform.freedesktop_os_release()["ID"] == "debian"


def unpack(home, release, packages, alone=()):
    """Makes the folder `home` from `packages` with all that they need, and from those in `alone` without."""
    home.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=home.parent) as folder:
        state = Path(folder)
        for name in ("lists", "debs", "parts"):
            (state / name).mkdir()
        (state / "status").touch()
        (state / "sources.list").write_text(f"deb [signed-by={KEYRING}] {_mirror()} {release} main\n")
        apt = ["apt-get", "-qq", *(f"-oDir::{key}={state / name}" for key, name in PRIVATE_PLACES.items())]
        run(*apt, "update")
        run(*apt, "install", "--download-only", "--no-install-recommends", *packages)
        for package in alone:
            run(*apt, "download", package, cwd=state / "debs")
        for package in (state / "debs").glob("*.deb"):
            run("dpkg-deb", "--extract", package, state / "root")
        # The folder gets its name last, so that an interrupted run leaves no half of it.
        (state / "root").rename(home)


def launcher(usr):
    """The start of a command for an unpacked program, which needs the C library of its own release."""
    loader = next(usr.glob("lib/*/ld-linux*.so.*"))
    return [loader, "--library-path", loader.parent]


def _mirror():
    release = platform.freedesktop_os_release()["VERSION_CODENAME"]
    targets = run("apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)", f"Release: {release}")
    return targets.split()[0]
