"""The endpoints for an agent's store: its notes, review queue, evidence, workflows and purge.

A report has the fields of the library's value, which is also what the CLI prints with `--json`.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Annotated, Any, Literal, TypeVar

from fastapi import APIRouter, Query
from pydantic import BaseModel, ConfigDict, Field, computed_field

from hardwon.api import Store
from hardwon.curation.report import explain
from hardwon.exchange.audit import audit_folder
from hardwon.host.json_values import plain
from hardwon.notes.triggers import LABELS
from hardwon.server.bodies import LEARNING, NonBlank, RequestBody, ShortText, next_cursor
from hardwon.server.problems import BadField, NoStore, field_errors, invalid
from hardwon.server.routes import Limit, Name, ServiceDep
from hardwon.server.service import Service

router = APIRouter(tags=["learning"])
evidence_router = APIRouter(tags=["evidence"])
ROUTERS = (router, evidence_router)
AGENT = "/agents/{agent_id}/learning"

Report = dict[str, Any]

Cursor = Annotated[str | None, Query(max_length=1000)]
Expected = Annotated[
    str | None, Field(description="The note's text as you read it. If it has changed, a 409.")
]
_Found = TypeVar("_Found")


class Reply(BaseModel):
    """The base of replies that are built from the library's value of the same name."""

    model_config = ConfigDict(from_attributes=True, json_schema_extra=LEARNING)


class Note(Reply):
    id: str
    slug: str
    path: str
    name: str
    description: str
    type: str
    kind: str | None
    status: str
    text: str
    superseded_by: str | None
    supersedes: Sequence[str]
    runs: Sequence[str]
    untrusted: bool
    paths: Sequence[str]
    commands: Sequence[str]
    errors: Sequence[str]
    pinned: bool
    stop: bool


class Held(Reply):
    id: str
    slug: str
    kind: str
    text: str
    status: str
    reason: str
    runs: Sequence[str]
    untrusted: bool
    evidence: Sequence[str]
    answers: dict[str, float]
    clashes: Sequence[str]
    paths: Sequence[str]
    commands: Sequence[str]
    errors: Sequence[str]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def why(self) -> str:
        return explain(self.reason)


class Undone(Reply):
    run: str
    retired: list[str]
    restored: list[str]
    rejected: list[str]
    suspended: list[str]


class Left(Reply):
    id: str | None
    slug: str | None
    text: str | None = Field(description="Why it is still held.")


class Accepted(Reply):
    notes: list[Note]
    left: list[Left]


class Overview(Reply):
    commit: str | None = Field(default=None, description="Null before the first learning run.")
    notes: int = 0
    held: int = 0
    problems: list[str] = []


class NoteList(Reply):
    notes: list[Note]
    next_cursor: str | None = None


class HeldList(Reply):
    held: list[Held]
    next_cursor: str | None = None


class TextInput(RequestBody):
    text: NonBlank


class TriggersInput(RequestBody):
    """When a note applies. In an edit, a list that is given replaces the note's own."""

    paths: list[str] | None = Field(default=None, description="Globs of the files it is about.")
    commands: list[str] | None = Field(default=None, description="Such as `pip install`.")
    errors: list[str] | None = Field(default=None, description="Literal text of a failure.")

    def lists(self) -> dict[str, Any]:
        return self.model_dump(include=set(LABELS), exclude_none=True)


class NoteInput(TextInput, TriggersInput):
    kind: Literal["lesson", "fact", "correction"] = "lesson"
    slug: Annotated[str, Field(max_length=96)] | None = None


class EditInput(TriggersInput):
    text: NonBlank | None = None
    expect: Expected = None


class RetireInput(RequestBody):
    reason: ShortText = ""
    expect: Expected = None


class AcceptInput(RequestBody):
    text: NonBlank | None = Field(default=None, description="A new wording for the note.")
    replace: bool = Field(default=False, description="Supersede the notes that it clashes with.")
    expect: dict[str, str] | None = Field(
        default=None,
        description="The texts of those notes as you read them, by id. Without them, one that was "
        "edited or went into use after this note was held gives a 409.",
    )


class AcceptAllInput(RequestBody):
    names: Annotated[list[Annotated[str, Field(max_length=300)]], Field(min_length=1)]
    replace: bool = False


class UndoInput(RequestBody):
    spread: bool = Field(
        default=False, description="Also review the notes of runs that saw its notes."
    )


class OutcomeInput(RequestBody):
    outcome: Literal["success", "failure", "cancelled", "abandoned"]


class PurgeInput(RequestBody):
    """Give `note` or `value`."""

    note: Annotated[NonBlank, Field(max_length=300)] | None = None
    value: NonBlank | None = None
    confirmation: str | None = Field(default=None, description="From the preview.")


class PurgeReply(Reply):
    purged: bool
    preview: Report | None = None
    confirmation: str | None = None
    result: Report | None = None


def _read_or_empty(
    service: Service, agent_id: str, read: Callable[[Store], list[_Found]]
) -> list[_Found]:
    """Read a list from the agent's store, or return an empty one without creating the store."""
    with suppress(NoStore):
        return read(service.stores.reading(agent_id))
    return []


@router.get(AGENT)
def overview(service: ServiceDep, agent_id: str) -> Overview:
    with suppress(NoStore):
        store = service.stores.reading(agent_id)
        stats = store.stats(limit=0)
        return Overview(
            commit=stats.commit,
            notes=stats.statuses["active"],
            held=store.held_count(),
            problems=store.problems(),
        )
    return Overview()


@router.get(f"{AGENT}/notes")
def list_notes(
    service: ServiceDep,
    agent_id: str,
    status: Literal["active", "superseded", "archived", "retired", "suspended", "all"] = "active",
    limit: Limit = 20,
    cursor: Cursor = None,
) -> NoteList:
    wanted = None if status == "all" else status
    found = _read_or_empty(
        service, agent_id, lambda store: store.notes(wanted, after=cursor or "", limit=limit + 1)
    )
    after = next_cursor(found, limit, "path")
    return NoteList.model_validate({"notes": found[:limit], "next_cursor": after})


@router.get(f"{AGENT}/search")
def search_notes(
    service: ServiceDep,
    agent_id: str,
    q: Annotated[str, Query(max_length=10_000)],
    limit: Limit = 10,
) -> NoteList:
    found = _read_or_empty(service, agent_id, lambda store: store.search(q, limit))
    return NoteList.model_validate({"notes": found})


@router.post(f"{AGENT}/notes", status_code=201)
def add_note(service: ServiceDep, agent_id: str, body: NoteInput) -> Note:
    """A person's note. It is guarded, and not judged."""
    field = "text" if body.slug is None else "slug"
    with service.stores.changing(agent_id, create=True) as store, field_errors(field):
        return Note.model_validate(
            store.add(body.text, kind=body.kind, slug=body.slug, **body.lists())
        )


@router.get(f"{AGENT}/notes/{{name}}")
def get_note(service: ServiceDep, agent_id: str, name: Name) -> Note:
    return Note.model_validate(service.stores.reading(agent_id).note(name))


@router.put(f"{AGENT}/notes/{{name}}")
def edit_note(service: ServiceDep, agent_id: str, name: Name, body: EditInput) -> Note:
    if body.text is None and not body.lists():
        raise invalid(BadField("text", "required", "Give a text, or paths, commands or errors."))
    with service.stores.changing(agent_id) as store:
        return Note.model_validate(store.edit(name, body.text, expect=body.expect, **body.lists()))


@router.post(f"{AGENT}/notes/{{name}}/pin")
def pin_note(service: ServiceDep, agent_id: str, name: Name) -> Note:
    """Keep the note in every run's section."""
    with service.stores.changing(agent_id) as store:
        return Note.model_validate(store.pin(name))


@router.post(f"{AGENT}/notes/{{name}}/unpin")
def unpin_note(service: ServiceDep, agent_id: str, name: Name) -> Note:
    with service.stores.changing(agent_id) as store:
        return Note.model_validate(store.pin(name, False))


@router.post(f"{AGENT}/notes/{{name}}/stop")
def stop_note(service: ServiceDep, agent_id: str, name: Name) -> Note:
    """Have the note turn back the first of its commands in a conversation."""
    with service.stores.changing(agent_id) as store:
        return Note.model_validate(store.stop(name))


@router.post(f"{AGENT}/notes/{{name}}/unstop")
def unstop_note(service: ServiceDep, agent_id: str, name: Name) -> Note:
    with service.stores.changing(agent_id) as store:
        return Note.model_validate(store.stop(name, False))


@router.post(f"{AGENT}/notes/{{name}}/retire")
def retire_note(
    service: ServiceDep, agent_id: str, name: Name, body: RetireInput | None = None
) -> Note:
    with service.stores.changing(agent_id) as store:
        return Note.model_validate(store.retire(name, **(body.model_dump() if body else {})))


@router.post(f"{AGENT}/notes/{{name}}/restore")
def restore_note(service: ServiceDep, agent_id: str, name: Name) -> Note:
    with service.stores.changing(agent_id) as store:
        return Note.model_validate(store.restore(name))


@router.get(f"{AGENT}/held")
def list_held(
    service: ServiceDep,
    agent_id: str,
    rejected: bool = False,
    limit: Limit = 20,
    cursor: Cursor = None,
) -> HeldList:
    """The notes that wait for a person, oldest first; or those that were turned down."""
    held = _read_or_empty(service, agent_id, lambda store: store.held(rejected=rejected))
    # The cursor is a time, so it stays valid while the notes before it are decided.
    places = sorted((f"{entry.at:012}-{entry.id}", entry) for entry in held)
    rest = [each for each in places if each[0] > (cursor or "")]
    after = rest[limit - 1][0] if len(rest) > limit else None
    return HeldList.model_validate({"held": [e for _, e in rest[:limit]], "next_cursor": after})


@router.post(f"{AGENT}/held/accept")
def accept_notes(service: ServiceDep, agent_id: str, body: AcceptAllInput) -> Accepted:
    """Accept several notes in one commit. Any that cannot be accepted stay held."""
    with service.stores.changing(agent_id) as store:
        return Accepted.model_validate(store.accept_all(body.names, replace=body.replace))


@router.post(f"{AGENT}/held/{{name}}/accept")
def accept_note(
    service: ServiceDep, agent_id: str, name: Name, body: AcceptInput | None = None
) -> Note:
    with service.stores.changing(agent_id) as store:
        return Note.model_validate(store.accept(name, **(body.model_dump() if body else {})))


@router.post(f"{AGENT}/held/{{name}}/reject")
def reject_note(service: ServiceDep, agent_id: str, name: Name) -> Held:
    with service.stores.changing(agent_id) as store:
        return Held.model_validate(store.reject(name)[0]._replace(status="rejected"))


@router.post("/runs/{run_id}/undo")
def undo_run(service: ServiceDep, run_id: str, body: UndoInput | None = None) -> Undone:
    """Retire what the run taught, and restore what that replaced."""
    with service.stores.changing(service.learner(run_id), create=True) as store:
        return Undone.model_validate(store.undo(run_id, spread=bool(body and body.spread)))


@router.post("/runs/{run_id}/outcome")
def report_outcome(service: ServiceDep, run_id: str, body: OutcomeInput) -> OutcomeInput:
    """Say how the run turned out, as evidence for the notes that it was given."""
    with service.stores.changing(service.learner(run_id), create=True) as store:
        store.outcome(run_id, body.outcome)
    return body


def _report(value: Any, **more: Any) -> Report:
    return {**plain(value), **more}


@evidence_router.get(f"{AGENT}/stats")
def stats(service: ServiceDep, agent_id: str, limit: Limit = 50) -> Report:
    """Counts of notes, runs and decisions, the judges' usage, and the best-evidenced notes."""
    return _report(service.stores.reading(agent_id).stats(limit))


@evidence_router.get(f"{AGENT}/notes/{{name}}/evidence")
def note_evidence(service: ServiceDep, agent_id: str, name: Name) -> Report:
    """The runs that were given the note and used it, and its effect if it was under test."""
    return _report(service.stores.reading(agent_id).evidence(name))


@evidence_router.get(f"{AGENT}/notes/{{name}}/blame")
def blame_note(service: ServiceDep, agent_id: str, name: Name, limit: Limit = 100) -> Report:
    """Where the note came from, who accepted it, and where it spread."""
    return _report(service.stores.reading(agent_id).blame(name, limit))


@evidence_router.get(f"{AGENT}/log")
def read_log(
    service: ServiceDep,
    agent_id: str,
    note: Annotated[str | None, Query(max_length=300)] = None,
    run: Annotated[str | None, Query(max_length=300)] = None,
    limit: Limit = 20,
    cursor: Annotated[int, Query(ge=0, le=10**5)] = 0,
) -> Report:
    """The store's commits, newest first, or only those about one note or run."""
    end = cursor + limit
    found = _read_or_empty(service, agent_id, lambda store: store.log(end + 1, note=note, run=run))
    after = str(end) if len(found) > end else None
    return {"changes": plain(found[cursor:end]), "next_cursor": after}


@evidence_router.get(f"{AGENT}/stale")
def stale_notes(
    service: ServiceDep,
    agent_id: str,
    limit: Limit = 20,
    cursor: Annotated[int, Query(ge=0, le=10**8)] = 0,
) -> Report:
    """Active notes that many runs were given and none used."""
    pages = _read_or_empty(
        service, agent_id, lambda store: [store.stale(limit=limit, offset=cursor)]
    )
    found, total = pages[0] if pages else ((), 0)
    after = str(cursor + limit) if cursor + limit < total else None
    return {"stale": plain(found), "total": total, "next_cursor": after}


@evidence_router.get(f"{AGENT}/audit")
def audit_store(service: ServiceDep, agent_id: str, judge: bool = False) -> Report:
    """Check the store's files. With `judge`, for contradictions and planted instructions too."""
    if judge and service.judge is None:
        raise invalid(BadField("judge", "no_judge", "Start the server with --judge to use one."))
    store = service.stores.reading(agent_id)
    chosen = service.judge if judge else None
    audit = audit_folder(store.path, judge=chosen, guard=store.context.guard())
    findings = [_report(finding, serious=finding.serious) for finding in audit.findings]
    return {"notes": audit.notes, "serious": bool(audit.serious), "findings": findings}


@evidence_router.get("/runs/{run_id}/learning")
def run_learning(service: ServiceDep, run_id: str) -> Report:
    """Once it has proposed, the notes that it saw, as they read then. Later, what it taught."""
    run = service.runs.get(run_id)
    if (learning := run.learning) is None or not learning.is_recorded:
        return {"learning": learning, "seen": None, "record": None}
    store = service.stores.reading(run.agent_id, create=True)
    taught = plain(store.past_run(run_id)) if learning.commit else None
    return {"learning": learning, "seen": plain(store.seen(run_id)), "record": taught}


@evidence_router.get(f"{AGENT}/workflows")
def list_workflows(service: ServiceDep, agent_id: str) -> Report:
    """The workflows that the agent's runs have saved, with their status and uses."""
    found = _read_or_empty(service, agent_id, lambda store: store.workflows())
    documents = (each.workflow and each.workflow.document for each in found)
    pairs = zip(found, documents, strict=True)
    return {"workflows": [_report(each, workflow=document) for each, document in pairs]}


@evidence_router.post(f"{AGENT}/workflows/{{name}}/demote")
def demote_workflow(service: ServiceDep, agent_id: str, name: Name) -> Report:
    with service.stores.changing(agent_id) as store:
        return {"name": name, "reason": store.demote(name).reason}


@evidence_router.post(f"{AGENT}/workflows/{{name}}/restore")
def restore_workflow(service: ServiceDep, agent_id: str, name: Name) -> Report:
    """Put the most recently demoted revision back on trial."""
    with service.stores.changing(agent_id) as store:
        return {"name": name, "reason": store.restore_workflow(name).reason}


@evidence_router.post(f"{AGENT}/purge")
def purge(service: ServiceDep, agent_id: str, body: PurgeInput) -> PurgeReply:
    """Without `confirmation`, a preview that gives one. With it, the purge, which is permanent."""
    if (body.note is None) == (body.value is None):
        raise invalid(BadField("note", "one_of", "Give a note or a value, and not both."))
    if body.confirmation is None:
        with field_errors("value" if body.note is None else "note"):
            plan, runs, confirmation = service.purger.preview(agent_id, body.note, body.value)
        preview = plan.summary() | {"runs": runs}
        return PurgeReply(purged=False, preview=preview, confirmation=confirmation)
    done = service.purger.purge(agent_id, body.note, body.value, body.confirmation)
    return PurgeReply(purged=True, result=_report(done, ok=done.ok))
