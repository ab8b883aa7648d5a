"""Find the credentials in a project's env files. They are read when needed, and never stored."""

import os
import re
import stat
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from io import StringIO

from hardwon.errors import warn
from hardwon.store.locate import Env, home_of, is_settled, project_at, upwards

MAX_BYTES = 1024 * 1024
# How many of a project's folders are searched, the upper ones first.
FOLDERS, FOLDERS_IF_QUICK = 20_000, 200
_NAME = r"(?i)\.env(rc)?([._-].*)?|.+\.env(\..+)?|\.flaskenv|\.dev\.vars(\..+)?"
_TEMPLATE_OR_CODE = (
    r"(?i)(^|[._-])(examples?|samples?|templates?|tmpl|tpl|dist|schema)($|[._-])"
    r"|\.([cm]?[jt]sx?|py|rb|php|go|rs|md|json|ya?ml|j2|gpg|age|enc|vault|sw[op])$"
)
_SKIPPED_FOLDERS = (
    " .git .hg .svn .cache .gradle .mypy_cache .next .nox .terraform .tox .yarn __pycache__"
    " node_modules site-packages "
)
# A name and its value anywhere in a line, as a shell, Compose, Node or JSON would have them.
_LOOSE_PAIR = (
    r"""(?<![\w.])(?=([A-Za-z_][\w.]{0,99}+)(?:"?[ \t]?=|":|:[- \t])[ \t]{0,9}"""
    r"""(?:["'`\u201c]([^\s"'`\u201d]{8,999}+)["'`\u201d]|([^\s"'`;#}]{8,999}+)))"""
)


def secrets_in_env_files(
    folders: Iterable[str], env: Env = os.environ, *, quick: bool = False
) -> dict[str, str]:
    """Return each credential in the env files of the folders' projects, with its name."""
    limit = FOLDERS_IF_QUICK if quick else FOLDERS
    found: dict[str, str] = {}
    for path in dict.fromkeys(path for each in folders for path in _env_files(each, limit, env)):
        if data := _read(path):
            found |= _secrets_of(data)
    return found


def _env_files(start: str, limit: int, env: Env) -> Iterator[str]:
    """Yield the env files on the way up to the project's top, then those in its sub-folders."""
    try:
        folder, homes = os.path.realpath(start), [*upwards(home_of(env))]
        top, git = project_at(folder, env)
    except OSError:
        return
    above = [each for each in upwards(folder) if len(each) >= len(top)]
    # A worktree has none of the files that git ignores, so people use the main checkout's.
    main = os.path.dirname(git) if git and git.endswith("/.git") else top
    for each in dict.fromkeys([*above, main]):
        yield from _listing(each)[0]
    # A home is no project, even if it is in git.
    queue = deque(each for each in (folder, top) if each not in homes)
    seen: set[str] = set()
    while queue and len(seen) < limit:
        if (path := queue.popleft()) not in seen:
            seen.add(path)
            files, below = _listing(path)
            yield from files
            queue += below


def _listing(folder: str) -> tuple[list[str], list[str]]:
    """Return a folder's env files, and the sub-folders that may have more."""
    try:
        changed = os.stat(folder).st_ctime_ns
        return (_scan if is_settled(changed) else _scan.__wrapped__)(folder, changed)
    except OSError:
        return [], []


@lru_cache(maxsize=2 * FOLDERS)
def _scan(folder: str, changed: int) -> tuple[list[str], list[str]]:
    files, below = [], []
    # Some layouts keep one file for each service in `.envs/`, under any name.
    any_name_counts = ".envs" in folder.split("/")[-2:]
    is_named = re.compile(_NAME).fullmatch
    with os.scandir(folder) as entries:
        for entry in entries:
            name = entry.name
            if name == "pyvenv.cfg" and not os.path.exists(f"{folder}/.git"):
                return [], []
            if entry.is_dir(follow_symlinks=False):
                if f" {name} " not in _SKIPPED_FOLDERS:
                    below.append(entry.path)
            elif (any_name_counts or is_named(name)) and not re.search(_TEMPLATE_OR_CODE, name):
                files.append(entry.path)
    return sorted(files), sorted(below)


def _read(path: str) -> bytes:
    with suppress(OSError):
        # Password managers mount a pipe here, and opening it would wait for the person.
        if stat.S_ISREG((status := os.stat(path)).st_mode):
            if status.st_size > MAX_BYTES:
                warn(f"Only the first {MAX_BYTES >> 20} MB of {path} is searched for credentials.")
            with open(path, "rb") as file:
                return file.read(MAX_BYTES)
    return b""


@lru_cache(maxsize=256)
def _secrets_of(data: bytes) -> dict[str, str]:
    # These load late, since many projects have no env file. `dotenv_values` would log each odd
    # line, and keep only a name's last value.
    from dotenv.parser import parse_stream

    from hardwon.guard.env_secrets import is_more_than_words, secrets_among

    wide = data.startswith((b"\xff\xfe", b"\xfe\xff"))  # as Windows PowerShell saves it
    text = data.decode("utf-16" if wide else "utf-8-sig", errors="replace")
    # A setting that is commented out often holds the password of another stage.
    commented = re.findall(r"(?m)^[ \t]*#[# \t]*((?:export )?\w+=.*)", text)
    bindings = (each for part in (text, *commented) for each in parse_stream(StringIO(part)))
    pairs = [(each.key, each.value) for each in bindings if each.key and each.value]
    # Plain words that only a loose reading finds may be a comment's.
    loose = [(name, value) for name, value in _loose_pairs(text) if is_more_than_words(value)]
    return secrets_among((*loose, *pairs))


def _loose_pairs(text: str) -> Iterator[tuple[str, str]]:
    """Yield the names and values that other parsers of env files would find."""
    for name, quoted, bare in re.findall(_LOOSE_PAIR, text):
        value = quoted or bare
        for spelling in dict.fromkeys([value, re.sub(r"[$\\]\$", "$", value)]):
            if not re.match(r"\$[{(]|[{<\[]", spelling):
                yield name, spelling
