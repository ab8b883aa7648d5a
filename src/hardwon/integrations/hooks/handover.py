"""Describe a conversation for the background work, which may run after the conversation ends."""

import os
import time
from pathlib import Path
from typing import Any

from hardwon.harnesses.profile import Profile
from hardwon.harnesses.registry import get_profile
from hardwon.harnesses.route import Route
from hardwon.harnesses.values import Env, Json
from hardwon.integrations.hook_state import Slot

# Between a harness and its hook there may be a shell or two.
_ANCESTORS = 3
_HAS_PROC = os.path.exists("/proc/self/cmdline")


def describe_conversation(slot: Slot, cwd: Path, owner: int, event: Json, env: Env) -> Json:
    """Return the facts for any work that a hook starts. `owner` is the harness's process."""
    profile = get_profile(slot.harness)
    args = command_line(profile, owner, event)
    facts = {"slot": str(slot.path), "cwd": str(cwd), **profile.route_facts(event, args or ())}
    facts |= {"id": event["session_id"], "time": time.time(), "owner": owner}
    facts["transcript_path"] = str(event.get("transcript_path") or "")
    if args is None:
        return facts
    if profile.withholds_variables:
        # A descriptor's number may reach a hook, but the open file does not.
        names = _variable_names(owner)
        facts["withheld"] = [n for n in names if n not in env or n.endswith("_FILE_DESCRIPTOR")]
    facts["headless"] = profile.is_headless(args, owner)
    # The person may have changed these since the start.
    effort = event["effort"].get("level") if isinstance(event.get("effort"), dict) else None
    now = {"--model": event.get("model"), "--effort": effort}
    latest = [f"{name}={value}" for name, value in now.items() if isinstance(value, str)]
    return facts | {"options": profile.route_options(args) + profile.route_options(latest)}


def command_line(profile: Profile, owner: int, event: Json) -> list[str] | None:
    """Return the arguments that the harness was started with, or None if they are unknown."""
    return event.get("argv") if profile.sends_arguments else _harness_arguments(profile, owner)


def nobody_reads(harness: str, facts: Json, env: Env) -> bool:
    """Return whether a conversation may have nobody to read a message."""
    return get_profile(harness).is_unattended(bool(facts.get("headless")), env)


def recover_route(harness: str, facts: Json, env: Env) -> tuple[Slot | None, Route]:
    """Return the conversation that the facts describe, and its route."""
    profile, slot = get_profile(harness), Slot(Path(facts["slot"])) if facts else None
    route = Route(harness, Path(facts.get("cwd", "/")), facts.get("options", ()))
    if "options" in facts:
        return slot, profile.complete_route(route, facts, env)
    if options := profile.recorded_options(facts, route.cwd, env):
        return slot, route._replace(options=options)
    # Copied code is renewed without the person.
    first = "" if profile.copies_code else f"'hardwon install {harness}' again, and "
    why = (
        f"The hooks cannot tell which provider {harness} uses, so nothing was sent. "
        f"Run {first}'hardwon curate --judge JUDGE' for these."
    )
    return slot, route._replace(obstacle=why)


def _harness_arguments(profile: Profile, pid: int) -> list[str] | None:
    """Return the arguments of the harness, which is this process or a near ancestor of it."""
    for _ in range(_ANCESTORS):
        try:
            args, parent = _command_and_parent(pid)
        except OSError:
            break
        if not (args and args[0]):
            break
        if profile.pid_variable or os.path.basename(args[0]).startswith(profile.name):
            return args[1:]
        pid = parent
    return None


def _command_and_parent(pid: int) -> tuple[list[str], int]:
    if not _HAS_PROC:
        return _from_psutil(pid, "cmdline"), _from_psutil(pid, "ppid")
    status = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2]
    return _proc_list(pid, "cmdline"), int(status.split()[1])


def _variable_names(pid: int) -> list[str]:
    """Return the names of a process's variables. A value kept from hooks is not ours to use."""
    try:
        if _HAS_PROC:
            pairs = [entry.partition("=")[::2] for entry in _proc_list(pid, "environ")]
        else:
            pairs = _from_psutil(pid, "environ").items()
    except OSError:
        return []
    return [name for name, value in pairs if value]


def _proc_list(pid: int, name: str) -> list[str]:
    return os.fsdecode(Path(f"/proc/{pid}/{name}").read_bytes()).removesuffix("\0").split("\0")


def _from_psutil(pid: int, fact: str) -> Any:
    import psutil  # Too slow to load in a hook that can do without it.

    try:
        return getattr(psutil.Process(pid), fact)()
    except psutil.Error as error:
        raise OSError from error
