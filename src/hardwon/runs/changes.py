"""Tell an agent that already has a section what has changed since, in place of a second copy."""

import zlib
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from hardwon.errors import HardwonError
from hardwon.guard.guard import Guard
from hardwon.notes.note import Note, words_of
from hardwon.runs.context import Context
from hardwon.runs.folder import Pin
from hardwon.runs.layers import Router
from hardwon.runs.section import Changes, content_lines
from hardwon.runs.visible_notes import VisibleNotes
from hardwon.store.repository import Repository
from hardwon.store.view import IDLE, LIVE, View, mark_of, text_digest

# They come beside a reminder.
_WITHDRAWN_BYTES = 1_500


class Briefing(NamedTuple):
    """What a section told an agent. It has none of the notes' text, so it may be kept anywhere."""

    commits: Mapping[str, str]
    """The commit that was read, by the folder of each store."""
    lines: Sequence[int]
    """A checksum of each line."""
    facts: Sequence[str] = ()
    """The ids of its notes that hold only on their branch."""


def briefing_of(context: Context, pin: Pin) -> Briefing:
    further = [each[-2:] for each in pin.shared] + ([pin.personal[:2]] if pin.personal else [])
    commits = {str(context.repo.root): pin.seed} | {each[0]: each[1] for each in further}
    view = context.pinned_view(pin.seed)
    facts = [note.id for note in view.notes(view.waiting_rows()) if note.id in pin.given]
    return Briefing(commits, [_checksum(line) for _, line in content_lines(pin.section)], facts)


def between_checkouts(
    whole: View, told: Sequence[str], visible: VisibleNotes
) -> tuple[Changes, list[Note]]:
    """Return what differs in a checkout for an agent that was told these facts, and its new notes.

    `whole` is the commit of `visible`, with no branch's facts.
    """
    from hardwon.notes.rewording import shown_name
    from hardwon.runs.branch_view import with_facts

    then, now = with_facts(whole, told), visible.view
    gone = visible.without_secrets(then.notes(_only_in(then, now, LIVE)))
    new = list(visible.among(_only_in(now, then, LIVE)).values())
    lines = [f"- {shown_name(note)}: {' '.join(note.text.split())}" for note in new]
    return Changes(lines, [shown_name(note) for note in gone], [], []), new


def changes_since(
    context: Context, pin: Pin, guard: Guard, earlier: Briefing, worktree: str
) -> Changes:
    """Return the lines of a pin's section that are news, and what no longer holds in a worktree."""
    changes, known, last = Changes([], [], [], []), set(earlier.lines), ""
    for heading, line in content_lines(pin.section):
        if _checksum(line) not in known:
            changes.lines.extend([heading, line] if heading != last else [line])
            last = heading
    views = {
        str(context.repo.root): (
            context.repo,
            context.on_branch(context.repo.view(), worktree),
            "",
        )
    }
    for layer in Router(context, pin).layers:
        repo = layer.context.repo
        views[str(repo.root)] = repo, repo.view(), f"{layer.role.name}/"
    for root, sha in earlier.commits.items():
        then = _as_told(views[root][0], sha, earlier.facts) if root in views else None
        if then:
            _compare(then, *views[root][1:], [now for _, now, _ in views.values()], changes)
        if not then or then.sha != sha:  # A purge leaves no trace of what it took.
            changes = changes._replace(incomplete=True)
    for texts in (changes.withdrawn, changes.reworded, changes.dropped):
        texts[:] = [text for text in texts if not guard.holds_secret(text)]
    return changes


def _as_told(repo: Repository, sha: str, facts: Sequence[str]) -> View | None:
    """Return the notes that held for an earlier section, or None if its commit is gone."""
    try:
        view = repo.view(repo.current(sha))
    except HardwonError:
        return None
    if not facts:
        return view
    from hardwon.runs.branch_view import with_facts  # In most stores no fact waits.

    return with_facts(view, facts)


def _compare(then: View, now: View, prefix: str, layers: Sequence[View], changes: Changes) -> None:
    """Add how a store's notes have changed, each under the name that the agent knows."""
    if (then.mask, then.listing_id) == (now.mask, now.listing_id):
        return
    from hardwon.notes.rewording import shown_name

    changes.withdrawn.extend(prefix + shown_name(note) for note in withdrawn(then, now, layers))
    active = {note.id: note for note in now.notes(_only_in(now, then, LIVE))}
    for note in then.notes(_only_in(then, now, LIVE)):
        if note.id in active and words_of(note) != words_of(active[note.id]):
            changes.reworded.append(prefix + shown_name(note))
    if then.listing_id != now.listing_id:
        kept = {text for text, _ in now.listing.lines}
        prose = (text for text, rows in then.listing.lines if not rows and text not in kept)
        changes.dropped.extend(text for text in prose if text.strip() and text[0] != "#")


def withdrawn(then: View, now: View, layers: Sequence[View]) -> list[Note]:
    """List the notes that have gone out of use in a store, but for those that have only moved."""

    def holds(note: Note) -> bool:
        digest = text_digest(note.text)
        elsewhere = (each.active_rows_with_digest(digest) for each in layers if each is not now)
        return bool(now.active_rows_with_id(note.id)) or any(elsewhere)

    gone = then.notes(_only_in(then, now, LIVE))
    # One that came and went meanwhile may have been given as a reminder.
    idle = (note for note in now.notes(_only_in(now, then, IDLE)) if note.status != "pending")
    gone += [note for note in idle if not then.rows_with_id(note.id)]
    return [note for note in gone if not holds(note)]


def naming_withdrawn(notes: Iterable[Note], guard: Guard) -> str:
    from hardwon.notes.rewording import shown_name

    names = [name for name in map(shown_name, notes) if not guard.holds_secret(name)]
    return Changes([], names, [], []).render(_WITHDRAWN_BYTES)


def _only_in(view: View, other: View, mark: int) -> list[int]:
    return [row for row in view.rows(mark) if mark_of(other.mask, row) != mark]


def _checksum(line: str) -> int:
    return zlib.crc32(line.encode(errors="replace"))
