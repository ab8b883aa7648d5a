"""Work with files safely: path checks, durable writes, locks, and the file system's type."""

import errno
import fcntl
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path

from hardwon.errors import Contended, Unsafe

StrPath = str | os.PathLike[str]

LOCK_SECONDS = 120.0
# Past this many files, one flush of everything is quicker than a flush of each.
BULK = 200
# Characters that a file system may ignore when it compares names.
IGNORABLE = (
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2065\u3164\ufe00-\ufe0f\uffa0\ufff0-\ufff8"
    "\U000e0000-\U000e0fff]"
)


def decode(data: bytes) -> str:
    """Decode any bytes, so that `encode` gives the same bytes back."""
    return data.decode(errors="surrogateescape")


def encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def is_git_segment(segment: str) -> bool:
    """Whether a step of a path (or any step of a whole path) could be `.git`."""
    return any(
        name == ".git" or (name.startswith("git~") and name[4:].isdigit())
        for name in path_spellings(segment)
    )


def is_plain_path(path: str) -> bool:
    """Whether a path is relative, with no empty, `.` or `..` segment and no control character."""
    return (
        re.search("[\\\\\x00-\x1f\x7f-\x9f\ud800-\udfff]", path) is None
        and not (path[1:3] == ":/" and path[0].isascii() and path[0].isalpha())
        and {"", ".", ".."}.isdisjoint(path.split("/"))
    )


def is_safe_path(path: str) -> bool:
    """Whether a file written at this path stays inside its folder, and out of `.git`."""
    return is_plain_path(path) and not is_git_segment(path)


@lru_cache(maxsize=8)  # Each path meets several rules in a row.
def path_spellings(path: str) -> tuple[str, ...]:
    """Reduce each segment of a path to the name that some file system would take it for."""
    if not path.isascii():
        import unicodedata  # Every hook loads this module.

        path = re.sub(IGNORABLE, "", unicodedata.normalize("NFKC", path))
        # NTFS compares in upper case, where a dotless i is an I.
        path = "".join(c for c in path if unicodedata.category(c) != "Cf").upper()
    steps = path.casefold().replace("\\", "/").split("/")
    return tuple([step.partition(":")[0].rstrip(". ") for step in steps])


def link_refused(path: Path | str) -> Unsafe:
    return Unsafe(f"{path} is a symbolic link. Put a real file or folder in its place.")


def refuse_links(root: Path, relative: str = "") -> None:
    """Raise if `root`, or any step from it to `relative`, is a symbolic link."""
    path = str(root)
    for step in ("", *filter(None, relative.split("/"))):
        path = f"{path}/{step}" if step else path
        if os.path.islink(path):
            raise link_refused(path)


def flush(descriptor: int) -> None:
    """Flush an open file to disk. On macOS, `fsync` stops at the drive's own cache."""
    if full := getattr(fcntl, "F_FULLFSYNC", None):
        try:
            fcntl.fcntl(descriptor, full)
            return
        except OSError as error:
            # A network drive may not have it. Any other error is a failed write.
            if error.errno not in (errno.ENOTSUP, errno.EOPNOTSUPP, errno.EINVAL, errno.ENOTTY):
                raise
    os.fsync(descriptor)


def sync(*paths: StrPath) -> None:
    """Flush files, and folders' lists of names, that are on one disk.

    A drive empties its whole cache at once, so only the last flush asks for that.
    """
    if len(paths) > BULK:
        os.sync()
        paths = paths[-1:]
    for number, path in enumerate(paths, 1):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            (flush if number == len(paths) else os.fsync)(descriptor)
        finally:
            os.close(descriptor)


def make_folder(path: Path, mode: int = 0o777) -> None:
    """Make a folder and its parents, durably, unless it is there."""
    if not os.path.isdir(path):
        make_folder(path.parent)
        path.mkdir(mode, exist_ok=True)
        with suppress(PermissionError):  # One may write to a folder that one cannot list.
            sync(path.parent)


class Staging:
    """New files under temporary names in a folder. Those that are not placed are deleted.

    A power cut can leave a renamed file empty, so they are flushed first. That is quickest once all
    are written: a file system's journal then commits once for all.
    """

    def __init__(self, folder: StrPath, label: str = "") -> None:
        self._prefix = f"{folder}/.pending-{label}"
        self._staged: dict[StrPath, str] = {}

    def __enter__(self) -> "Staging":
        return self

    def __exit__(self, *_: object) -> None:
        for staged in self._staged.values():
            with suppress(OSError):
                os.unlink(staged)

    def write(self, path: StrPath, data: bytes, mode: int = 0o666) -> None:
        """Stage what `place` will put at a path."""
        staged = self._staged[path] = self._prefix + os.urandom(8).hex()
        descriptor = os.open(staged, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
        try:
            rest = memoryview(data)
            while rest:
                rest = rest[os.write(descriptor, rest) :]
        finally:
            os.close(descriptor)

    def flush(self, *others: StrPath) -> None:
        sync(*self._staged.values(), *others)

    def place(self, path: StrPath) -> None:
        """Replace a file atomically. That is durable once its folder is flushed."""
        os.replace(self._staged[path], path)
        del self._staged[path]


def write_file(
    path: Path, data: bytes, *, mode: int = 0o666, durable: bool = True, via: Path | None = None
) -> None:
    """Replace a file atomically. A link at `path` is replaced, never followed.

    The bytes are staged in the folder `via`, by default the file's own.
    """
    with Staging(via or path.parent) as staging:
        staging.write(path, data, mode)
        if durable:
            staging.flush()
        staging.place(path)
    if durable:
        sync(path.parent)


@contextmanager
def locked(path: Path, seconds: float = LOCK_SECONDS) -> Iterator[None]:
    """Hold an exclusive lock. The kernel frees it when its holder dies, so none goes stale."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
    deadline = time.monotonic() + seconds
    try:
        while True:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() >= deadline:
                    raise Contended(
                        f"Another process held {path} for over {seconds:g} s. Try again."
                    ) from None
                time.sleep(0.004)
        yield
    finally:
        os.close(descriptor)


def file_system(folder: Path) -> str:
    """Return the type of the file system that holds a folder, or "" if that is not known."""
    path = os.path.realpath(folder) + "/"
    holders = [(at, kind) for at, kind in _mounts(folder) if path.startswith(at.rstrip("/") + "/")]
    # Of two at one place, the later hides the earlier.
    return max(reversed(holders), key=lambda mount: len(mount[0]), default=("", ""))[1]


def _mounts(folder: Path) -> list[tuple[str, str]]:
    # psutil reads this file too, but importing it would slow every hook.
    with suppress(OSError), open("/proc/self/mounts", "rb") as file:
        rows = (os.fsdecode(line).split(" ") for line in file)
        return [(row[1].replace("\\040", " "), row[2]) for row in rows]
    with suppress(OSError):
        if os.stat(folder).st_dev != os.stat("/var").st_dev:  # Which is on a Mac's own disk.
            import psutil

            return [(each.mountpoint, each.fstype) for each in psutil.disk_partitions(all=True)]
    return []
