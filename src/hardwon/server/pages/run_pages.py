"""The pages that show what each run was given, used and taught, and undo it."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from starlette.responses import Response

from hardwon.api import Store
from hardwon.errors import HardwonError, Missing
from hardwon.evidence.history import PastRun
from hardwon.server.pages.request import Outdated, PageRequest, fingerprint
from hardwon.store.trailers import OUTCOMES

PAGE = 15


def show_all(request: PageRequest) -> Response:
    store, given = request.store, request.query.get("given")
    outcome = request.query.get("outcome") or None
    found, pager = request.paged(
        PAGE, lambda offset: store.runs(given=given, outcome=outcome, limit=PAGE, offset=offset)
    )
    pending = [] if given or outcome or pager.number > 1 else store.pending()
    return request.render(
        "runs",
        found=found,
        pager=pager,
        pending=pending,
        outcomes=OUTCOMES,
        given=store.note(given) if given else None,
    )


def show(request: PageRequest, error: HardwonError | None = None) -> Response:
    values = record(request.store, request.name)
    if not (values["past"] or values["pending"]):
        raise Missing("This store has no record of a run with that id.")
    return request.render("run", error, **values)


def record(store: Store | None, id: str) -> dict[str, Any]:
    """Return what the store knows of a run, as values for its template."""
    past = find(store, id)
    pending = bool(store and not past and id in store.pending())
    taught = [note.id for note in past.taught if note.status != "gone"] if past else []
    descriptions = {}
    for note in taught:
        with suppress(HardwonError):  # Its file may have been copied, so that its id names two.
            descriptions[note] = store.note(note).description[:300] if store else ""
    values = {"id": id, "past": past, "descriptions": descriptions, "pending": pending}
    return values | {"seen": _seen(past), "outcomes": OUTCOMES}


def find(store: Store | None, id: str) -> PastRun | None:
    with suppress(Missing):
        return store.past_run(id) if store else None
    return None


def act(
    request: PageRequest, show: Callable[[PageRequest, HardwonError], Response] = show
) -> Response:
    change = request.action({"undo": _undo, "outcome": _report})
    try:
        with request.changing() as store:
            is_curated = find(store, request.name) is not None
            message = change(store, request)
    except HardwonError as error:
        return show(request, error)
    changes = request.all_changes() if is_curated else ""  # A dropped proposal is gone.
    return request.redirect_with(message, request.here(), change=changes)


def _undo(store: Store, request: PageRequest) -> str:
    if _seen(find(store, request.name)) != request.form.get("seen"):
        raise Outdated("What this run taught changed meanwhile, so nothing was done. Look again.")
    was_pending = find(store, request.name) is None
    undone = vars(store.undo(request.name, spread="spread" in request.form))
    if was_pending:
        return "The run is undone: its proposal is dropped."
    counts = [f"{len(slugs)} {verb}" for verb, slugs in undone.items() if verb != "run" and slugs]
    return f"The run is undone: {', '.join(counts) or 'no note had to change'}."


def _report(store: Store, request: PageRequest) -> str:
    store.outcome(request.name, outcome := request.form.get("outcome", ""))
    return f"Its outcome is recorded as {outcome}."


def _seen(past: PastRun | None) -> str:
    return fingerprint(past and (past.undone, past.taught, past.held, past.superseded))
