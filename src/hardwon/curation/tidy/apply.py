"""Commit the suggestions that a person accepted, as one change that `undo` can name."""

import os
import time
from collections.abc import Collection
from typing import NamedTuple

from hardwon.curation.draft import Draft
from hardwon.curation.manual import refuse_inside_run, require_triggers, with_text
from hardwon.curation.tidy.plan import suggest
from hardwon.curation.tidy.suggestions import Suggestion, key_of
from hardwon.curation.tidy.undo import DETAIL, RUN_PREFIX
from hardwon.errors import HardwonError, Invalid
from hardwon.evidence.stale import PAIR_KEPT, kept_detail, project_folder
from hardwon.files import StrPath
from hardwon.guard.display import counted
from hardwon.notes.note import set_fields, set_triggers
from hardwon.store.ledger import KEPT
from hardwon.store.trailers import Record

_OUTDATED = "It is not suggested now: its notes or their evidence have changed. Run 'hardwon tidy'."


class Tidied(NamedTuple):
    """What became of the suggestions that a person decided on."""

    run: str | None
    """The name to give `undo`, if any note changed."""
    applied: list[Suggestion]
    dismissed: list[Suggestion]
    left: dict[str, str]
    """By id, why a suggestion was not acted on."""


def apply_suggestions(
    draft: Draft, accept: Collection[str], dismiss: Collection[str], project: StrPath | None
) -> Tidied:
    """Act on the suggestions with these ids, if the draft's `main` still gives rise to them."""
    refuse_inside_run("tidies the notes")
    accept, dismiss = ({ids} if isinstance(ids, str) else set(ids) for ids in (accept, dismiss))
    done = Tidied(None, [], [], dict.fromkeys(sorted(accept | dismiss), _OUTDATED))
    for each in suggest(draft.context, project):
        chosen = [one for one in (each, *each.choices) if one.id in accept]
        if len(chosen) + (each.id in dismiss) > 1 or (chosen and chosen[0].action == "choose"):
            raise Invalid(f"For {each.id}, accept exactly one of its choices, or dismiss it.")
        if each.id in dismiss:
            _dismiss(draft, each, project)
            done.dismissed.append(each)
            del done.left[each.id]
        for one in chosen:
            try:
                _apply(draft, one)
            except HardwonError as error:
                done.left[one.id] = str(error)
            else:
                done.applied.append(one)
                del done.left[one.id]
    if done.applied:
        run = f"{RUN_PREFIX}{time.strftime('%Y%m%d', time.gmtime())}-{os.urandom(3).hex()}"
        draft.record = Record("reviewed", run)
        draft.subject = f"tidy: {counted(len(done.applied), 'change')}, as run {run}"
        return done._replace(run=run)
    if done.dismissed:
        draft.subject = f"tidy: dismiss {counted(len(done.dismissed), 'suggestion')}"
    return done


def _apply(draft: Draft, suggestion: Suggestion) -> None:
    """Make one change. Whatever can fail comes before the first write."""
    first, *rest = suggestion.notes
    draft.active(note.id for note in suggestion.notes)  # Two files may have one id.
    if suggestion.action == "retire":
        draft.take_out(first, "retired", DETAIL)
        return
    data = stored = draft.read(first.path) or b""
    if suggestion.text is not None:
        data = with_text(draft, first, suggestion.text)
        if any(note.untrusted for note in rest):
            data = set_fields(data, {"untrusted": "true"})
    if suggestion.triggers != first.triggers:
        data = set_triggers(data, require_triggers(draft, suggestion.triggers))
    if data != stored:
        draft.rewrite(first, data, DETAIL)
    for note in rest:
        draft.take_out(note, "superseded", by=first.id)


def _dismiss(draft: Draft, suggestion: Suggestion, project: StrPath | None) -> None:
    first, *rest = notes = suggestion.notes
    detail = (
        f"{KEPT} {PAIR_KEPT}{key_of(notes)}"
        if rest
        else kept_detail(draft.view, first, project_folder(project))
    )
    for note in notes:
        draft.log("restored", note.id, detail)
