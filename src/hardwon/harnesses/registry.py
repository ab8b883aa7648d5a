"""Find a harness's profile by name. Only the profiles that are asked for are loaded."""

from __future__ import annotations

from typing import TYPE_CHECKING

from hardwon.errors import Invalid

if TYPE_CHECKING:
    from types import ModuleType

    from hardwon.harnesses.profile import Profile
    from hardwon.harnesses.program import Program
    from hardwon.harnesses.route import Route

# Each module has a `PROFILE`. A name has no hyphen, since file names use one to end it.
_MODULES = {
    "claude": "hardwon.harnesses.claude",
    "codex": "hardwon.harnesses.codex",
    "pi": "hardwon.harnesses.pi",
    "gemini": "hardwon.harnesses.gemini",
    "copilot": "hardwon.harnesses.copilot",
    "opencode": "hardwon.harnesses.opencode",
}
NAMES = tuple(_MODULES)
# The harness of a server's agent whose definition names none.
SERVER_DEFAULT = "pi"


def get_profile(name: str) -> Profile:
    """Return the profile with this name, or raise `Invalid`."""
    if (profile := find_profile(name)) is None:
        raise Invalid(f"No harness has that name. Choose one of {', '.join(NAMES)}.")
    return profile


def find_profile(name: str) -> Profile | None:
    """Return the profile with this name, on the command line or in the server's API, if any."""
    if name not in _MODULES:
        return next((profile for profile in profiles() if profile.api_name == name), None)
    found: Profile = _load(_MODULES[name]).PROFILE
    return found


def profiles() -> list[Profile]:
    """Load and return every profile."""
    return [get_profile(name) for name in NAMES]


def get_harness(name: str, route: Route | None = None) -> Program:
    """Return the harness, ready to run. With a `route`, its questions follow that conversation."""
    from hardwon.harnesses.program import Program  # Hooks must not pay for `subprocess`.

    return Program(get_profile(name), route)


def is_local(harness: str, tool: str) -> bool:
    """Return whether a tool reads nothing from outside this machine. An unknown one may."""
    profile = find_profile(harness)
    return profile is not None and profile.is_local(tool)


def transcript_readers() -> dict[str, ModuleType]:
    """Return, for each harness that has one, the module that finds and reads its transcripts."""
    return {each.name: _load(each.transcripts) for each in profiles() if each.transcripts}


def _load(module: str) -> ModuleType:
    return __import__(module, fromlist=["__name__"])  # `importlib` would be one more import.
