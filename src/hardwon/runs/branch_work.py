"""Find the unmerged work that was on a branch when a run noted something there."""

import json
import os
import zlib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import islice

from hardwon.errors import Blocked, Refusal, Refused
from hardwon.git.project import USUAL_DEFAULTS, Project, name_of
from hardwon.git.working_copy import HEADS, WorkingCopy
from hardwon.guard.guard import Guard
from hardwon.notes.layout import COPY_FOLDER
from hardwon.notes.note import branch_in
from hardwon.notes.work import (
    DETACHED,
    MAX_CHANGES,
    UNNAMED,
    Change,
    Work,
    changes_to,
    digest_of,
    digests_of,
    is_inside,
    parse_work,
    sample,
)
from hardwon.runs.branch_view import holding_in
from hardwon.runs.folder import Origin
from hardwon.store.repository import Repository

# Longer hashes would look like keys.
_SHORT = 12
_MAX_FILES = 64
_MAX_SUBJECTS, _MAX_NAMED = 10, 20
_MAX_ABOUT = 120
_MAX_RECORD = 200_000


def noted_work(
    repo: Repository, folder: str, branch: str, texts: Iterable[str], guard: Guard
) -> tuple[str, ...]:
    """Return the guarded work of a branch of the project, or nothing if all of it is merged.

    With no `branch` it is the folder's detached HEAD. `texts` are the notes that may wait for it.
    """
    if (copy := WorkingCopy.around(folder)) is None:
        return ()
    project = Project(copy)
    branch = _renamed(project, branch)
    if not project.default_tips or (branch and branch == project.default):
        return ()
    tree = next((each for each in (copy, *copy.worktrees()) if each.branch == branch), None)
    if tree and not branch:
        tip = project.resolve("HEAD") if tree is copy else None
    else:
        tip = _tip_of(project, branch)
    if tip is None or (base := project.fork_point(tip)) is None:
        return ()
    committed = project.changed(base, tip)
    uncommitted = _uncommitted(tree, bool(committed), "\n".join(texts)) if tree else {}
    changes = changes_of(project, base, tip, [*uncommitted, *committed], uncommitted, guard)
    if not changes and (tip == base or committed):
        return ()  # Whatever it changed, the default branch has it too.
    files = list(dict.fromkeys([*(each.path for each in changes), *committed]))[:_MAX_NAMED]
    about = [f"commit: {each}" for each in project.subjects(base, tip, _MAX_SUBJECTS)]
    about += [f"file: {path}" for path in files]
    work = Work(
        guard.scrub(branch) or DETACHED,
        project.default,
        base[:_SHORT],
        tip[:_SHORT],
        "".join(entry.digest for entry in copy.log(branch)[-1:]),
        "" if repo.is_worker else clone_of(repo, copy),
        changes,
        [text[:_MAX_ABOUT] for text in about if not guard.check_text(text)],
        [note.id for note in holding_in(repo.view(), tree or copy).values()],
    )
    return guarded(work.lines(), guard)


def lost_work(
    repo: Repository, copy: WorkingCopy, branch: str, since: float, guard: Guard
) -> tuple[str, ...]:
    """Return work that is only a name, if a branch has left no commit and no sign of a merge."""
    project = Project(copy)
    if not project.default_tips or branch in (project.default, *USUAL_DEFAULTS):
        return ()
    if _tip_of(project, _renamed(project, branch)) or project.names_merge_of(branch, since):
        return ()
    return guarded(Work(branch, project.default, clone=clone_of(repo, copy)).lines(), guard)


def origin_of(repo: Repository, copy: WorkingCopy, folder: str, text: str, guard: Guard) -> Origin:
    """Describe the checkout around the folder in which a note is being made."""
    origin = Origin(copy.branch, folder)
    with suppress(Blocked):  # `record_work` looks again.
        if work := noted_work(repo, folder, copy.branch, [text], guard):
            return origin._replace(work=work)
        paths = Project(copy).modified()[:_MAX_FILES]
        return origin._replace(modified=[path for path in paths if not guard.check_text(path)])
    return origin


def record_work(
    repo: Repository, folder: str, noted: Mapping[int, tuple[Origin, str]], guard: Guard
) -> list[str]:
    """Return `Record.work` for a run's notes, given each one's origin and text by its position.

    Work that is no longer to be found may have been stashed or thrown away, so it counts as it was.
    """
    texts = [text for _, text in noted.values()]
    find = cache(lambda tree, branch: noted_work(repo, tree, branch, texts, guard))
    positions: dict[tuple[str, ...], list[str]] = {}
    for at, (origin, _) in noted.items():
        tree = origin.worktree or folder
        if origin.branch and not os.path.isdir(tree):
            tree = folder  # A branch outlives its worktree.
        now = find(tree, origin.branch) if os.path.isdir(tree) else ()
        work = now or guarded(origin.work, guard)
        if not work and origin.modified and (copy := WorkingCopy.around(tree)):
            later = find(tree, copy.branch)  # The changes may have come along to a new branch.
            work = later if set(origin.modified) & set(parse_work(later).paths) else ()
        if work:
            positions.setdefault(work, []).append(str(at))
    groups = {" ".join(each): work for work, each in positions.items()}
    return json.dumps(groups, ensure_ascii=False).split() if groups else []


def read_work(words: Sequence[str], guard: Guard) -> dict[int, tuple[str, ...]]:
    """Read `Record.work`, which another machine may have written."""
    try:
        groups = json.loads(" ".join(words)[:_MAX_RECORD] or "{}")
        works = {key: guarded(parse_work(each).lines(), guard) for key, each in groups.items()}
        return {int(at): work for key, work in works.items() for at in key.split()}
    except (ValueError, TypeError, AttributeError, RecursionError):
        raise Refused(
            [Refusal("invalid", "The run's record of its branch is malformed.")]
        ) from None


def guarded(lines: Sequence[str], guard: Guard) -> tuple[str, ...]:
    """Return stored work without the lines that the guard refuses. It still names a branch."""
    kept = [" ".join(line.split()) for line in lines if line.isprintable()]
    if guard.check_text(json.dumps(kept, ensure_ascii=False)):
        kept = [line for line in kept if not guard.check_text(line)]
        kept = [] if guard.check_text(json.dumps(kept, ensure_ascii=False)) else kept
    named = branch_in(kept)
    return tuple(kept if named or not lines else [f"branch {UNNAMED}", *kept])


def changes_of(
    project: Project,
    base: str,
    tip: str,
    paths: Sequence[str],
    uncommitted: Mapping[str, bytes | None] = {},
    guard: Guard | None = None,
) -> list[Change]:
    """Sample what these files gained or lost since `base`. With a `guard`, it is for storing.

    A stored sample has nothing that the default branch has already, and no line with a secret.
    """
    paths = [path for path in dict.fromkeys(paths) if is_inside(path)][:_MAX_FILES]
    own, *others = project.read([tip, base, *(project.default_tips if guard else ())], paths)
    by_file: list[list[Change]] = []
    for path in paths:
        data, at_tip = uncommitted.get(path, own.get(path)), digests_of(own.get(path))
        found = changes_to(path, digests_of(data), [digests_of(each.get(path)) for each in others])
        found = [c._replace(uncommitted=(c.digest in at_tip) != c.adds) for c in found]
        found = sorted(found, key=lambda change: not change.uncommitted)[:MAX_CHANGES]
        if guard and found:
            found = _harmless(found, b"\n".join([data or b"", others[0].get(path, b"")]), guard)
        by_file += [found] if found else []
        if len(by_file) == MAX_CHANGES:
            break
    return sample(by_file)


def _harmless(changes: list[Change], data: bytes, guard: Guard) -> list[Change]:
    """Leave out each line with a secret, since even its hash would confirm a guess."""
    wanted = {change.digest for change in changes}
    lines = {key: line for line in data.split(b"\n") if (key := digest_of(line)) in wanted}
    refused = {
        key for key, line in lines.items() if guard.check_text(line[:2000].decode(errors="replace"))
    }
    kept = [change for change in changes if change.digest not in refused]
    return [] if guard.check_text(changes[0].path) else kept


def _uncommitted(tree: WorkingCopy, has_commits: bool, noted: str) -> dict[str, bytes | None]:
    """Read the changed files. Untracked ones are often litter that nobody will ever commit.

    So they count only if a note names them, or there is no other work.
    """
    project = Project(tree)
    paths = [path for path in project.modified() if is_inside(path)][: _MAX_FILES // 2]
    [at_head] = project.read(["HEAD"], paths)
    read = {path: tree.read(path) for path in paths}
    found = {p: data for p, data in read.items() if digests_of(data) != digests_of(at_head.get(p))}
    new = [path for path in project.untracked() if COPY_FOLDER not in path.split("/")]
    named = [path for path in new if os.path.basename(path) in noted]
    chosen = named or ([] if found or has_commits else new)
    return {
        path: tree.read(path) for path in islice(filter(is_inside, chosen), MAX_CHANGES)
    } | found


def _tip_of(project: Project, branch: str) -> str | None:
    """Return a branch's commit. If it is deleted, the reflogs or a remote may still have that."""
    pushed = (sha for ref, sha in project.tips.items() if name_of(ref) == branch)
    own = project.tips.get(HEADS + branch) or project.resolve(last_tip(project.copy, branch))
    return own or next(pushed, None)


def _renamed(project: Project, branch: str) -> str:
    """Return the name that a branch has now."""
    if branch and HEADS + branch not in project.tips:
        said = f"Branch: renamed {HEADS}{branch} to "
        for name in (ref.removeprefix(HEADS) for ref in project.tips if ref.startswith(HEADS)):
            if any(entry.message.startswith(said) for entry in project.copy.log(name)):
                return name
    return branch


def last_tip(copy: WorkingCopy, branch: str) -> str:
    """Return the commit that a branch was at when a worktree last left it, or ""."""
    said = f"checkout: moving from {branch} to "
    entries = (entry for tree in copy.worktrees() for entry in reversed(tree.head_log()))
    return next((entry.old for entry in entries if entry.message.startswith(said)), "")


def clone_of(repo: Repository, copy: WorkingCopy) -> str:
    """Return a digest that tells this clone from a colleague's, and survives a move on its disk."""
    file = repo.private / "machine"
    with suppress(FileExistsError), file.open("x") as new:
        new.write(os.urandom(8).hex())
    return f"{zlib.crc32(b'%s %d' % (file.read_bytes(), os.stat(copy.common).st_ino)):08x}"
