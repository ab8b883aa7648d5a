"""Keep the new triggers that come with a repeat of a note, and take them back with their run."""

from hardwon.curation.draft import Draft
from hardwon.errors import Refused
from hardwon.notes.note import Note, parse_note, set_triggers
from hardwon.notes.triggers import Triggers, trigger_faults

_GAINED = "triggers"


def may_gain(note: Note, triggers: Triggers) -> bool:
    """Return whether a note may take these triggers without a person.

    First paths would take it out of use for all other files, and a `stop` would stop more.
    """
    narrows = bool(triggers.paths) and not note.paths
    too_many = any(trigger_faults(note.triggers.plus(triggers)))
    return not (narrows or too_many or note.pinned or note.stop)


def gain(draft: Draft, note: Note, triggers: Triggers) -> None:
    """Add triggers to a note's own. Raise `Refused` if that is over a cap."""
    if refusals := list(trigger_faults(joined := note.triggers.plus(triggers))):
        raise Refused(refusals)
    _rewrite(draft, note, joined, _GAINED)


def take_back(draft: Draft, run: str) -> None:
    """Remove the triggers that a run added to other notes."""
    objects = draft.repo.objects
    for event in draft.view.ledger.events_of_run(run):
        is_gain = (event.verb, event.detail) == ("edited", _GAINED)
        if is_gain and (note := draft.note(event.subject)):
            if not draft.is_only_change(event):
                draft.notices.append(
                    f"{note.slug} keeps the triggers that this run gave it, since one request "
                    "changed it in other ways too. 'hardwon edit' removes them."
                )
                continue
            commits = (objects.commit(event.sha).parents[0], event.sha)
            files = (objects.files(sha).get(note.path) or b"" for sha in commits)
            before, after = (parse_note(note.path, data).triggers for data in files)
            if (rest := note.triggers.minus(after.minus(before))) != note.triggers:
                _rewrite(draft, note, rest, "undone")


def _rewrite(draft: Draft, note: Note, triggers: Triggers, detail: str) -> None:
    draft.rewrite(note, set_triggers(draft.read(note.path) or b"", triggers), detail)
