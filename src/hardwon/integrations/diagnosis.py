"""Check a user's set-up, and say how to fix what is wrong. No model is called."""

import contextlib
import os
import re
import shlex
import shutil
import time
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from hardwon.api import Store
from hardwon.errors import HardwonError, HarnessError, Missing, MissingExtra
from hardwon.git.command import git
from hardwon.git.refs import MAIN
from hardwon.guard.display import counted, way_out_of
from hardwon.harnesses.registry import NAMES, get_harness, get_profile
from hardwon.integrations import consent
from hardwon.integrations.hook_state import Installs, fault_file, read_json
from hardwon.integrations.hooks.backlog import (
    NO_LOGIN,
    Attempt,
    attempts,
    calls_today,
    describe_waiting,
)
from hardwon.integrations.hooks.watchlist import entries
from hardwon.integrations.install import claude_plugin, installer
from hardwon.integrations.install.installer import Target, to_add
from hardwon.judges.resolve import follows, resolve_judge
from hardwon.search.finder import has_extra, semantic_is_on
from hardwon.store.locate import EVERYWHERE, default_store
from hardwon.store.off_switch import was_off, why_off
from hardwon.store.requests import is_protected
from hardwon.store.view import LIVE

OLDEST_GIT = (2, 39)
REMOTE_SECONDS = 10
# A hook's failure is reported for this long.
_RECENT_SECONDS = 24 * 3600

Status = Literal["ok", "warn", "fail"]
_Findings = Iterator[tuple[Status, str]]


class Check(NamedTuple):
    """One finding. `fail` stops learning and `warn` does not; both end by saying what to do."""

    area: str
    status: Status
    message: str


def examine(
    data: Path, cwd: Path, open_store: Callable[[], Store], progress: Callable[[str], None]
) -> Iterator[Check]:
    """Run every check. `progress` is told of the one-time work that prepares search by meaning."""
    areas: dict[str, Callable[[], _Findings]] = {
        "switch": partial(_switch, data, cwd),
        "git": _git,
        "store": partial(_store, open_store),
        "remote": partial(_if_it_opens, open_store, _remote),
        "search": partial(_if_it_opens, open_store, partial(_search, progress)),
        "personal": partial(_personal, data),
        "shared": partial(_if_it_opens, open_store, _shared),
        **{name: partial(_harness, data, cwd, name) for name in NAMES},
        "hooks": partial(_hooks, data, cwd),
        "judge": partial(_judges, data, cwd),
        "reflect": partial(_reflection, data, cwd),
    }
    for area, check in areas.items():
        try:
            yield from (Check(area, *found) for found in check())
        except (HardwonError, OSError) as error:
            yield Check(area, "fail", str(error))


def _switch(data: Path, cwd: Path) -> _Findings:
    if why := why_off(cwd, data):
        yield "warn", why


def _git() -> _Findings:
    found = re.search(r"(\d+)\.(\d+)", git(Path("/"), "version").output)
    if found and (int(found[1]), int(found[2])) >= OLDEST_GIT:
        yield "ok", f"Version {found[0]}."
    else:
        yield "warn", "Remotes and purge need git {}.{} or newer. Update git.".format(*OLDEST_GIT)


def _store(open_store: Callable[[], Store]) -> _Findings:
    try:
        store = open_store()
    except Missing as error:
        yield "warn", str(error)
        return
    store.config()
    flag = store.role.flag
    yield "ok", f"{counted(store.repo.view().count(LIVE), 'active note')} in {store.path}."
    for problem in map(store.context.guard().scrub, store.problems()):
        fix = f"Correct the file, and commit it. {way_out_of([problem])}".rstrip()
        yield "warn", f"No run is shown {problem} {fix}"
    if pending := store.pending():
        fix = f"Run 'hardwon curate{flag} --judge JUDGE'."
        yield "warn", f"Not curated yet: {counted(len(pending), 'run')}. {fix}"
        yield from _waiting(store)
    if held := store.held_count():
        yield "warn", f"Held for review: {counted(held, 'note')}. Run 'hardwon review{flag}'."
    yield from (("warn", str(request)) for request in store.requests())
    if not store.is_worker:
        yield from _repository(store.path)


def _repository(root: Path) -> _Findings:
    there = f"git -C {shlex.quote(str(root))}"
    if not git(root, "fsck", "--connectivity-only", "--no-dangling").ok:
        yield "fail", f"Its history is damaged. Restore a copy. For details, run: {there} fsck"
    if git(root, "symbolic-ref", "HEAD").output.strip() != MAIN:
        yield "warn", f"It is not on main, which runs read. Run: {there} switch main"
    if (root / ".git" / "MERGE_HEAD").exists():
        yield "fail", f"A merge is under way, which stops curation. Finish or abort it in {root}."
    elif git(root, "--no-optional-locks", "status", "--porcelain").output:
        yield "warn", f"It has edits that no run sees. Commit or discard them in {root}."


def _personal(data: Path) -> _Findings:
    if (data / "personal").exists():
        yield from _store(partial(Store.open, data / "personal"))


def _shared(store: Store) -> _Findings:
    """Check each shared store. None of them can stop learning, so nothing here fails."""
    faults = store.refresh_shared(seconds=10)
    for each in store.shared_stores():
        if not each.is_cloned:
            yield "warn", f"No run reads {each.name} yet. Run 'hardwon init' to confirm its URL."
            continue
        for status, message in _store(partial(store.layer, each.name)):
            yield "ok" if status == "ok" else "warn", f"{each.name}: {message}"
        if each.name in faults:
            yield "warn", f"{each.name}: {faults[each.name]}"


def _if_it_opens(open_store: Callable[[], Store], check: Callable[[Store], _Findings]) -> _Findings:
    try:
        store = open_store()
    except HardwonError:
        return  # The store's own check says so.
    yield from check(store)


def _search(progress: Callable[[str], None], store: Store) -> _Findings:
    if notice := store.prepare_search(progress):
        yield "warn", notice
    else:
        yield "ok", "By words and by meaning." if semantic_is_on() else _by_words()


def _by_words() -> str:
    absent = "" if has_extra() else f" {MissingExtra('Search by meaning', 'semantic')}"
    return f"By words.{absent}"


def _remote(store: Store) -> _Findings:
    if store.repo.remote is None:
        yield "ok", "None: the notes stay on this machine."
        return
    for name in git(store.path, "remote").output.split():
        found = git(store.path, "ls-remote", name, MAIN, seconds=REMOTE_SECONDS)
        fix = "Check your network and login, or set it with 'hardwon init --remote URL'."
        if not found.ok:
            yield "fail", f"'{name}' cannot be reached ({found.complaint}). {fix}"
        elif name == "origin" and not _is_level(store, "".join(found.output.split()[:1])):
            yield "warn", "The store and its remote differ. Run 'hardwon sync'."
        else:
            yield "ok", f"'{name}' answers, and nothing waits to be synced."


def _is_level(store: Store, theirs: str) -> bool:
    repo = store.repo
    return repo.view().has_commit(theirs) if is_protected(repo) else theirs == repo.head()


def _harness(data: Path, cwd: Path, name: str) -> _Findings:
    found = list(filter(shutil.which, NAMES))
    if found and name not in (*found, *_installed(data, cwd)):
        return  # Few people have every harness.
    try:
        path, version = get_harness(name).check()
    except HarnessError as error:
        yield "fail" if name in _installed(data, cwd) else "warn", str(error)
    else:
        yield "ok", f"Version {version} at {path}."


def _installed(data: Path, cwd: Path) -> dict[str, Target]:
    installs = Installs.read(data)
    return {
        name: Target(data, name, None if scope == EVERYWHERE else Path(scope))
        for name in NAMES
        if (scope := installs.scope(name, cwd))
    }


def _hooks(data: Path, cwd: Path) -> _Findings:
    installed = _installed(data, cwd)
    if plugin := claude_plugin.enabled_in(cwd):
        yield from _plugin(data, cwd, plugin, is_idle=claude_plugin.HARNESS in installed)
    elif not installed:
        yield "warn", f"None for this project. Run 'hardwon install {'|'.join(NAMES)}'."
    for name, target in installed.items():
        try:
            if advice := installer.advice(target):
                yield "warn", f"{name}: {advice}"
            outdated = () if advice else _outdated_settings(target)
            faults = [*outdated, *installer.obstacles(target, cwd)]
        except HardwonError as error:
            faults = [str(error)]
        yield from (("fail", f"{name}: {fault}") for fault in faults)
        if not faults:
            yield "ok", f"{name}: on in {target.project or 'all your projects'}."
        yield from _last_fault(data, name)


def _plugin(data: Path, cwd: Path, plugin: str, *, is_idle: bool) -> _Findings:
    name = claude_plugin.HARNESS
    if is_idle:
        yield "ok", f"{name}: the plugin {plugin} adds only its skill, beside your install."
        return
    faults = list(claude_plugin.obstacles(cwd))
    yield from (("fail", f"{name}: {fault}") for fault in faults)
    if not faults:
        yield "ok", f"{name}: on by the plugin {plugin}."
    fix = f"Run 'hardwon install {name}' to"
    if claude_plugin.has_own_memory(cwd):
        yield "warn", f"{name}: its own memory is on as well. {fix} import it and switch it off."
    yield "warn", f"{name}: a plugin learns only from its tool. {fix} be asked about reflection."
    yield from _last_fault(data, name)


def _last_fault(data: Path, name: str) -> _Findings:
    last = read_json(fault_file(data, name))
    if last and (age := time.time() - last["time"]) < _RECENT_SECONDS:
        yield "warn", f"{name}: one failed {age / 60:.0f} minutes ago. {last['message']}"


def _outdated_settings(target: Target) -> Iterator[str]:
    for file in dict.fromkeys(setting.file for setting in to_add(target, environ={})):
        command = f"hardwon install {target.harness}{'' if target.project else ' --user'}"
        yield f"Its settings in {file} are missing or out of date. Run '{command}'."


def _waiting(store: Store) -> _Findings:
    """Say why the hooks' judge last left runs pending."""
    tried = attempts(store)
    last = [tried[run] for run in store.pending() if run in tried]
    if last:
        status: Status = "fail" if any(each.code == NO_LOGIN for each in last) else "warn"
        yield status, describe_waiting(each.message for each in last)


def _reflection(data: Path, cwd: Path) -> _Findings:
    for name, target in _installed(data, cwd).items():
        agreed = consent.consent_of(data, name, target.scope).agreed
        other = consent.command(name, target.scope, not agreed)
        if agreed is None:
            yield (
                "warn",
                f"{name}: learns only from its tool. {consent.invitation(name, target.scope)}",
            )
        elif agreed:
            yield "ok", f"{name}: learns from each conversation. To stop that, run '{other}'."
            yield from _unreflected(data, str(default_store(cwd, data)), name)
        else:
            yield "ok", f"{name}: sends no excerpts, as you chose. To change that, run '{other}'."


def _unreflected(data: Path, store: str, harness: str) -> _Findings:
    reasons = Counter(
        Attempt(*watched.attempt).message
        or "That happens when one with the same account and secret variables next starts."
        for entry, watched in entries(data)
        if (watched.store, entry.slot.harness) == (store, harness)
        and not was_off(data, watched.id)
        and entry.is_due(watched)
        and not watched.is_spent
    )
    for why, count in reasons.items():
        waiting = f"{harness}: not yet reflected on: {counted(count, 'conversation')}."
        yield "warn", f"{waiting} {why} To do it now, run 'hardwon reflect'."


def _judges(data: Path, cwd: Path) -> _Findings:
    installs, installed = Installs.read(data), list(_installed(data, cwd))
    if claude_plugin.enabled_in(cwd) and claude_plugin.HARNESS not in installed:
        installed.append(claude_plugin.HARNESS)
    for spec in dict.fromkeys(map(installs.judge, installed)):
        with contextlib.chdir(data):
            judge = resolve_judge(spec)
        if (family := spec.partition(":")[0].lower()) in NAMES:
            get_harness(family).check()
        if judge is None:
            yield "ok", "None: every new note waits for 'hardwon review'."
        else:
            yield "ok", f"{judge.name}. To try it, run 'hardwon doctor --judge {spec}'."
    for name in installed:
        judges_itself = follows(installs.judge(name), name)
        if judges_itself and (problem := get_profile(name).hook_login_problem(cwd, os.environ)):
            yield "fail", problem
    if not installed:
        yield "ok", "None is set. 'hardwon run' uses its harness, and 'curate' takes --judge."
        return
    spent = f"{calls_today(data)} of today's {installs.daily_calls} calls are used."
    if calls_today(data) < installs.daily_calls:
        yield "ok", spent
    else:
        yield "warn", f"{spent} New notes wait. Raise it with install's --daily-calls."
