"""A person's decisions on held notes, or a judge's second look at them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby

from hardwon.curation.apply import accept, apply, decided, judge_cases, supersede
from hardwon.curation.decide import Case
from hardwon.curation.draft import Draft
from hardwon.curation.examiner import Examiner
from hardwon.curation.people import active_with_text, require_text, with_text
from hardwon.curation.publish import Publisher
from hardwon.curation.queue import entries, masked_entry
from hardwon.curation.report import Item, Report, RunReport, pending
from hardwon.curation.sharing import finish_sharing
from hardwon.curation.standards import Standards
from hardwon.errors import Blocked, Invalid, JudgeFailed, Missing, Refused
from hardwon.evidence.stale import kept_detail, project_folder
from hardwon.files import StrPath
from hardwon.notes.candidate import Candidate
from hardwon.notes.layout import make_slug
from hardwon.notes.note import Note
from hardwon.store.entries import Held
from hardwon.store.record import Record

# A judge cannot settle these: they wait for a person whatever it would say.
_FOR_PEOPLE = ("both_edited", "descendant", "hurts")


def find_entry(draft: Draft, name: str) -> Held:
    found = draft.queue.find(name)
    if found is None or (entry := draft.entry(found.id)) is None:
        raise Missing("No held or rejected note has that name. Run 'hardwon review --list'.")
    return entry


def accept_entry(draft: Draft, name: str, text: str | None, *, replace: bool) -> Note:
    """With `replace`, the notes that it clashes with become superseded."""
    entry = find_entry(draft, name)
    report = RunReport(entry.runs[0] if entry.runs else "")
    replaces = entry.clashes if replace else ()
    note: Note | None
    if entry.kind == "workflow":
        from hardwon.curation.workflows import accept_workflow

        note = accept_workflow(draft, entry._replace(text=text or entry.text))
    elif (note := draft.note(entry.id)) is not None:
        note = note if note.status == "active" else draft.bring_back(note)
        if text is not None:
            note = draft.rewrite(note, with_text(draft, note, text))
        supersede(draft, draft.active(replaces), note, report, None)
    else:
        if text is not None:
            entry = entry._replace(text=require_text(draft, text), slug=make_slug(text, entry.id))
        if note := active_with_text(draft, entry.text):
            others = draft.active(id for id in replaces if id != note.id)
            supersede(draft, others, note, report, None)
        else:
            note = accept(draft, entry, replaces, report)
    draft.drop_entry(entry.id)
    draft.subject, draft.record = f"review: accept {entry.id}", _record(entry)
    return note


def restore(draft: Draft, name: str) -> Note:
    if draft.view.find(name) is None and draft.queue.find(name):
        return accept_entry(draft, name, None, replace=False)
    note = draft.view.require(name)
    if note.status == "active":
        return note
    draft.drop_entry(note.id)
    draft.subject = f"restore: {note.id}"
    return draft.bring_back(note)


def keep(draft: Draft, name: str, project: StrPath | None) -> Note:
    note = draft.view.require(name)
    if note.status != "active":
        raise Invalid(f"That note is {note.status}. Bring it back with 'hardwon restore'.")
    draft.log("restored", note.id, kept_detail(draft.view, note, project_folder(project)))
    draft.subject = f"review: keep {note.id}"
    return note


def reject_entries(draft: Draft, names: Sequence[str]) -> list[Held]:
    found = {entry.id: entry for entry in (find_entry(draft, name) for name in names)}
    for entry in found.values():
        if entry.status == "held":
            turn_down(draft, entry, "rejected")
            draft.subject = (
                f"review: reject {entry.id if len(found) == 1 else f'{len(found)} notes'}"
            )
    return list(found.values())


def turn_down(draft: Draft, entry: Held, reason: str) -> None:
    # It is active if git has brought it back since, which leaves the entry open.
    if (note := draft.note(entry.id)) and note.status in ("suspended", "active"):
        draft.take_out(note, "retired", reason)
        draft.drop_entry(entry.id)
    else:
        turned_down = masked_entry(entry, draft.guard)._replace(status="rejected", reason=reason)
        draft.put_entry(turned_down._replace(rules=""))
        draft.log("rejected", entry.id, reason)


def rejudge(publisher: Publisher, names: Sequence[str] | None) -> Report:
    """Judge held notes again: one call for those of each run."""
    if publisher.examiner.judge is None:
        raise Invalid("Judging again takes a judge. Accept or reject the notes yourself instead.")
    report = Report()
    draft = Draft(publisher.context, publisher.guard, "person")
    view = draft.view
    held = (
        [find_entry(draft, name) for name in names] if names else entries(draft.queue, draft.guard)
    )
    fit = [
        entry
        for entry in held
        if entry.kind != "workflow" and entry.reason not in _FOR_PEOPLE and not view.find(entry.id)
    ]
    fit.sort(key=lambda entry: list(entry.runs[:1]))
    for (run, *_), group in groupby(fit, key=lambda entry: entry.runs[:1] or [""]):
        ids = [entry.id for entry in group]
        build = partial(_rejudge, ids=ids, run=run, examiner=publisher.examiner)
        try:
            done = publisher.publish(build, "curator")
        except (JudgeFailed, Blocked, Refused) as error:
            report.pending.append(pending(run, error))
            continue
        publisher.examiner.done()
        report.runs.append(replace(done, sha=publisher.sha))
    finish_sharing(publisher)
    if publisher.unpushed:
        report.unpushed = pending("", publisher.unpushed)
    return report


def _rejudge(draft: Draft, ids: Sequence[str], run: str, examiner: Examiner) -> RunReport:
    report = RunReport(run)
    held = [entry for id in ids if (entry := draft.entry(id)) and entry.status == "held"]
    if not held:
        return report
    draft.require_clean("\n\n".join(entry.text for entry in held))
    cases = [Case(at, e.id, e.slug, _candidate(e)) for at, e in enumerate(held, 1)]
    rules, cuts = Standards().all_rules(draft, held[0].rules), Standards().cuts(draft)
    decisions = judge_cases(draft, examiner, cases, rules, cuts, apart=ids)
    for entry, decision in zip(held, decisions, strict=True):
        draft.drop_entry(entry.id)
        if id := apply(draft, decision, decided(entry, decision), report):
            report.duplicates.append(Item(id, decision.about[0].slug, reason=decision.reason))
    draft.subject = f"review: judge run {run} again: {report.summary()}"
    draft.record = examiner.signed(_record(held[0]))
    return report


def _candidate(entry: Held) -> Candidate:
    # The note that it clashed with is compared with it again, however far apart their words are.
    clash = next(iter(entry.clashes), None)
    return Candidate("", entry.kind, entry.text, tuple(entry.evidence), clash, entry.untrusted)


def _record(entry: Held) -> Record:
    # Naming the run lets `undo` find what was accepted for it later.
    return Record("reviewed", entry.runs[0]) if entry.runs else Record()
