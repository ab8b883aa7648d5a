"""Keep a run away from the stores, the token and other runs.

In bubblewrap it sees the system read-only, its own working folder, and a home of its own that
holds a copy of its harness's settings. Without bubblewrap, the harness's own limits apply.
"""

import os
import pwd
import re
import shutil
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from fnmatch import translate
from functools import cache, partial
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlsplit

from hardwon.errors import Invalid, Missing, warn
from hardwon.files import write_file
from hardwon.guard.display import one_line
from hardwon.guard.env_secrets import secrets_in
from hardwon.harnesses.base import Request
from hardwon.harnesses.profile import Profile
from hardwon.harnesses.registry import find_profile, profiles
from hardwon.harnesses.user_files import read_settings
from hardwon.server.settings import Settings

_BASE = [
    *("--die-with-parent", "--new-session", "--unshare-pid", "--unshare-ipc"),
    *("--cap-drop", "ALL", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"),
]
# A read-only mount does not stop a connection to a socket, such as Postgres's or Docker's.
_SHARED = ("/tmp", "/var/tmp", "/run", "/var/run")
_SYSCTL = Path("/proc/sys")
# Kernel settings that keep bubblewrap from making a user namespace: name, value and remedy.
_BLOCKERS = (
    (
        "kernel.apparmor_restrict_unprivileged_userns",
        "1",
        "AppArmor restricts user namespaces. Give bwrap an AppArmor profile with 'userns,' in it.",
    ),
    ("kernel.unprivileged_userns_clone", "0", "Set the sysctl kernel.unprivileged_userns_clone=1."),
    ("user.max_user_namespaces", "0", "Raise the sysctl user.max_user_namespaces."),
)
# The variables that a run of any harness inherits.
_COMMON = (
    "PATH HOME USER LOGNAME SHELL LANG LANGUAGE LC_* TZ SSL_CERT_FILE SSL_CERT_DIR "
    "NODE_EXTRA_CA_CERTS HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY http_proxy https_proxy "
    "all_proxy no_proxy"
)
# Keys that administer an account.
_NEVER = "*_ADMIN_KEY *_ADMIN_API_KEY"
SERVER_ONLY = ("HARDWON_TOKEN", "AGENTRUN_TOKEN", "HARDWON_SERVE_DATABASE", "HARDWON_SERVE_REMOTE")


class Sandbox:
    """Confines each run with bubblewrap where that works, or else with its harness's options."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._bwrap = None
        if settings.sandbox in ("auto", "bubblewrap"):
            try:
                self._bwrap = _working_bwrap()
            except Missing as error:
                if settings.sandbox == "bubblewrap":
                    raise
                warn(f"Agents get fewer tools, and no shell. {error}")
        self.kind = "bubblewrap" if self._bwrap else settings.sandbox.replace("auto", "harness")

    @contextmanager
    def around(self, harness: str, request: Request, folder: Path) -> Iterator[Request]:
        """Yield the request with its limits. `folder` is the run's own."""
        profile = find_profile(harness)
        if profile is None:
            yield request
        elif self.kind == "off":
            yield replace(request, extra_args=list(profile.sandboxed_args))
        elif not self._bwrap:
            hidden = sorted(_folders(*self._private()))
            yield replace(request, extra_args=profile.confining_args(request.cwd, hidden))
        else:
            env, private = dict(request.env or {}), folder / "sandbox"
            try:
                (private / "scratch").mkdir(parents=True, exist_ok=True)
                mounts = _copy_settings(profile, env, private / "home")
                yield replace(
                    request,
                    env=env,
                    extra_args=list(profile.sandboxed_args),
                    scratch=private / "scratch",
                    wrap=partial(self._wrap, request.cwd, private / "scratch", mounts, env),
                )
            finally:
                clear_sandbox(folder)

    def _wrap(
        self,
        work: Path,
        scratch: Path,
        homes: Mapping[Path, Path],
        env: Mapping[str, str],
        command: list[str],
    ) -> list[str]:
        hidden = _folders(*_SHARED, *_own_homes())
        private = _folders(*self._private())
        mounts = {path: ["--tmpfs"] for path in hidden}
        for path in _programs(command[0], env, {*hidden, *homes}):
            covered = any(path.is_relative_to(top) and path != top for top in (*hidden, *homes))
            if covered and path.exists() and not any(map(path.is_relative_to, private)):
                mounts[path] = ["--ro-bind", str(path)]
        mounts |= {path: ["--tmpfs"] for path in private}
        mounts |= {place: ["--bind", str(source)] for place, source in homes.items()}
        mounts |= {scratch: ["--ro-bind", str(scratch)], work: ["--bind", str(work)]}
        # A folder is mounted before those inside it, so the innermost rule holds.
        words = [word for path in sorted(mounts) for word in (*mounts[path], str(path))]
        return [str(self._bwrap), *_BASE, *words, "--chdir", str(work), "--", *command]

    def _private(self) -> Iterator[str | Path]:
        settings = self._settings
        yield settings.data
        remote = (settings.remote or "").removeprefix("file://")
        if (
            os.path.isabs(remote)
            and (top := os.path.dirname(remote.partition("{agent}")[0])) != "/"
        ):
            yield top
        with suppress(ValueError):
            sockets = parse_qs(urlsplit(settings.database or "").query).get("host", [])
            yield from filter(os.path.isabs, [*sockets, os.environ.get("PGHOST", "")])


def clear_sandbox(folder: Path) -> None:
    """Delete a run's home, which holds its transcript and a copy of its settings."""
    shutil.rmtree(folder / "sandbox", ignore_errors=True)


def keys_in_settings() -> Iterator[str]:
    """Yield the provider keys that a run can read in its harness's settings."""
    for profile in profiles():
        for name in (*profile.settings_files, profile.login_file):
            yield from _keys_in(read_settings(_settings_folder(profile, os.environ) / name))


def _keys_in(settings: Any) -> Iterator[str]:
    for key, value in settings.items() if isinstance(settings, dict) else ():
        # A setting may name the variable, or the command, that has the key.
        if isinstance(value, str) and not re.fullmatch(r"[$!].*|[A-Z0-9]+(_[A-Z0-9]+)+", value):
            yield from secrets_in({key: value})
        yield from _keys_in(value)


def _settings_folder(profile: Profile, env: Mapping[str, str]) -> Path:
    return Path(
        env.get(profile.home_variable) or Path(env.get("HOME", "/"), profile.home_folder)
    ).resolve()


def _working_bwrap() -> str:
    """Return the path of a bubblewrap that starts here, or raise Missing with cause and remedy."""
    if (path := shutil.which("bwrap")) is None:
        raise Missing("bubblewrap is not installed. Install it.")
    tried = subprocess.run([path, *_BASE, "true"], capture_output=True, errors="replace")
    if tried.returncode == 0:
        return path
    remedies = (remedy for setting, bad, remedy in _BLOCKERS if _kernel_setting(setting) == bad)
    remedy = next(remedies, "Allow user namespaces: a container may forbid them.")
    raise Missing(
        f"bubblewrap is installed but cannot start: {one_line(tried.stderr)[:300]} {remedy}"
    )


def _kernel_setting(name: str) -> str | None:
    with suppress(OSError):
        return (_SYSCTL / name.replace(".", "/")).read_text().strip()
    return None


def _copy_settings(profile: Profile, env: dict[str, str], home: Path) -> dict[Path, Path]:
    """Fill the run's home, and say where to mount what. Its edits never reach the originals."""
    usual = Path(env.get("HOME", "/")).resolve()
    source = _settings_folder(profile, env)
    copy = home / profile.home_folder
    copy.mkdir(parents=True, exist_ok=True)
    profile.prepare_home(copy)
    for name in (*profile.settings_files, profile.login_file):
        if (source / name).is_file():
            data = (source / name).read_bytes()
            # A copy that renewed a login would sign its owner out.
            if name != profile.login_file or b'"refresh' not in data:
                (copy / name).resolve().parent.mkdir(parents=True, exist_ok=True)
                write_file(copy / name, data, mode=0o600, durable=False)
    if not _folders(usual):
        env["HOME"] = str(usual := home)
    return {usual: home} | (
        {source: copy} if profile.home_variable in env and source.is_dir() else {}
    )


def _own_homes() -> Iterator[str]:
    """Yield the server's home folders, where ssh and git keep the remote's credentials."""
    yield os.environ.get("HOME", "/")
    with suppress(KeyError):
        yield pwd.getpwuid(os.getuid()).pw_dir


def _folders(*paths: str | Path) -> set[Path]:
    return {Path(path).resolve() for path in paths if os.path.isdir(path)} - {Path("/")}


def _programs(program: str, env: Mapping[str, str], hidden: set[Path]) -> Iterator[Path]:
    """Yield what must stay visible, even under a hidden folder, for programs to start."""
    real = Path(program).resolve()
    yield next((p for p in reversed(real.parents) if p.name == "node_modules"), real.parent)
    yield real
    for entry in map(Path, filter(os.path.isabs, env.get("PATH", "").split(os.pathsep))):
        # Beside a `bin` is the rest of an installation; but ~/.local holds a person's data too.
        whole = entry.name == "bin" and entry.parent.name != ".local" and entry.parent not in hidden
        yield from [entry.parent] if whole else [entry, entry.parent / "lib"]
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS"):
        yield Path(env.get(name) or "/").resolve()
    yield Path("/etc/resolv.conf").resolve()


def check_pass_env(passed: Sequence[str], environ: Mapping[str, str]) -> None:
    """Refuse a `--pass-env` that names one of the server's own secrets, or an unset variable."""
    names = [each.rpartition(":")[2] for each in passed]
    if set(names) & set(SERVER_ONLY):
        raise Invalid("--pass-env cannot give a run the server's own token, database or remote.")
    if not all(name in environ for name in names):
        raise Invalid("--pass-env takes NAME or AGENT:NAME, of a variable that is set.")


def run_environment(
    harness: str, agent_id: str, passed: Sequence[str], environ: Mapping[str, str]
) -> dict[str, str]:
    """Build a run's environment from an allowlist.

    A variable that `passed` gives to some agents reaches no other, whatever its name.
    """
    grants = [each.rpartition(":")[::2] for each in passed]
    granted = {name for agent, name in grants if agent in ("", agent_id)}
    reserved = {name for _, name in grants}
    own = profile.variables if (profile := find_profile(harness)) else ""
    usual, never = _any_of(f"{_COMMON} {own}"), _any_of(_NEVER)
    return {
        name: value
        for name, value in environ.items()
        if name in granted or (name not in reserved and usual.match(name) and not never.match(name))
    }


@cache
def _any_of(patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(map(translate, patterns.split())))
