"""Other makers' programs and contracts, fetched through npm into a cache outside the repository."""

import fcntl
import os
import shutil
import subprocess
import tarfile
from contextlib import contextmanager
from pathlib import Path

from tests.support import missing

_ENVIRON = dict(os.environ)  # npm needs the user's registry settings, which tests do not see
CACHE = Path(_ENVIRON.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "botkit-tests"


@contextmanager
def cached(name):
    """Yields a folder that no other process is using, and whether it has yet to be filled."""
    folder = CACHE / name.replace("/", "+").replace(" ", "-")
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield folder, not (folder / "done").exists()
        (folder / "done").touch()


def npm_install(*packages):
    """The folder in whose `node_modules` they are."""
    with cached(packages[0]) as (folder, is_empty):
        if is_empty:
            _npm(folder, "install", "--ignore-scripts", "--prefix", folder, *packages)
    return folder


def npm_archive(package):
    """The path of a package's tarball, without installing what that depends on."""
    with cached(package) as (folder, is_empty):
        if is_empty:
            _npm(folder, "pack", package)
    return next(folder.glob("*.tgz"))


def npm_file(package, path):
    """The text of one file of a package."""
    with tarfile.open(npm_archive(package)) as archive:
        return archive.extractfile(f"package/{path}").read().decode()


def _npm(folder, *arguments):
    if not shutil.which("npm"):
        missing(f"npm is not installed, so {folder.name} cannot be fetched")
    options = {"cwd": folder, "env": _ENVIRON, "capture_output": True, "text": True}
    if (done := subprocess.run(["npm", *arguments], timeout=300, **options)).returncode:
        missing(f"npm could not fetch {folder.name}: {done.stderr[-300:]}")
