"""Each way in which a trial changes. Every move leaves it within the limits of trial.json."""

from collections.abc import Callable, Collection

from hardwon.errors import warn
from hardwon.notes.layout import CAPS
from hardwon.workflows.checks import Check
from hardwon.workflows.trial import (
    MAX_REFUSED,
    MAX_REVISIONS,
    MAX_SUPERSEDED,
    MAX_USES,
    KeptUse,
    Revision,
    Trial,
    parse_trial,
    render_trial,
)

# No threshold is higher, so pruning never loses a use that a decision needs.
SPARED_USES = 15


def counted(trial: Trial) -> list[int]:
    """Return where, in `trial.uses`, the evidence for the live revision's standing is."""
    if (live := trial.live) is None:
        return []
    runs = {
        use.run: index
        for index, use in enumerate(trial.uses)
        if index >= live.after and use.sha256 == live.sha256 and use.run != live.run
    }
    return sorted(runs.values())


def with_use(trial: Trial, use: KeptUse) -> Trial:
    trial = trial._replace(uses=(*trial.uses, use))
    spared = counted(trial)[-SPARED_USES:]
    oldest = [index for index in range(len(trial.uses)) if index not in spared]
    return _without_uses(trial, oldest[: max(0, len(trial.uses) - MAX_USES)])


def with_revision(
    trial: Trial, sha256: str, run: str, at: str, when: tuple[Check, ...], described: str | None
) -> Trial:
    """Put a revision on trial. `described` is the description of the one that it replaces."""
    live = trial.live
    if live and live.status == "active":
        kept = live._replace(status="superseded", when=trial.when, description=described)
        trial = _with(trial, kept)
    elif live:
        trial = _retired(trial, live)
    others = (each for each in trial.revisions if each.sha256 != sha256)
    new = Revision(sha256, "trial", at, run, len(trial.uses))
    trial = trial._replace(when=when, revisions=(*others, new))
    for old in trial.superseded[MAX_SUPERSEDED:]:
        trial = _retired(trial, old)
    return _compacted(trial) if trial.refused or len(trial.revisions) > MAX_REVISIONS else trial


def promoted(trial: Trial, live: Revision, at: str) -> Trial:
    return _begun(trial, live, "active", at)


def demoted(trial: Trial, live: Revision, at: str, loads: Callable[[str], bool]) -> Trial:
    """Demote the live revision, and bring back the newest superseded one that `loads`."""
    trial = _begun(trial, live, "demoted", at)
    for old in trial.superseded:
        if loads(old.sha256):
            return _begun(trial, old, "active", at)._replace(when=old.when or ())
        trial = _retired(trial, old)
    return trial._replace(when=())


def to_file(trial: Trial) -> bytes:
    """Render a trial within the cap on a file, and prove that it reads back.

    The limits count characters and the cap bytes, so long checks and descriptions outside ASCII
    can pass it. The oldest superseded revisions then give up what they keep.
    """
    while len(data := render_trial(trial)) > CAPS.file and trial.superseded:
        warn(f"The trial.json of {trial.name} is full, so its oldest superseded revision retired.")
        trial = _retired(trial, trial.superseded[-1])
    parse_trial(data, trial.name)
    return data


def _with(trial: Trial, revision: Revision) -> Trial:
    revisions = (revision if each.sha256 == revision.sha256 else each for each in trial.revisions)
    return trial._replace(revisions=tuple(revisions))


def _begun(trial: Trial, revision: Revision, status: str, at: str) -> Trial:
    """Start a standing, toward which no use folded so far counts."""
    return _with(trial, Revision(revision.sha256, status, at, revision.run, len(trial.uses)))


def _retired(trial: Trial, revision: Revision) -> Trial:
    return _with(trial, revision._replace(status="retired", when=None, description=None))


def _compacted(trial: Trial) -> Trial:
    """Keep only the digests of retired and demoted revisions, and only the newest of those."""
    dead = [each.sha256 for each in trial.revisions if each.status in ("retired", "demoted")]
    refused = (*trial.refused, *dead)
    forgotten = refused[:-MAX_REFUSED]
    trial = trial._replace(
        revisions=tuple(each for each in trial.revisions if each.sha256 not in dead),
        refused=refused[-MAX_REFUSED:],
    )
    return _without_uses(trial, [i for i, use in enumerate(trial.uses) if use.sha256 in forgotten])


def _without_uses(trial: Trial, gone: Collection[int]) -> Trial:
    return trial._replace(
        uses=tuple(use for index, use in enumerate(trial.uses) if index not in gone),
        revisions=tuple(
            each._replace(after=each.after - sum(index < each.after for index in gone))
            for each in trial.revisions
        ),
    )
