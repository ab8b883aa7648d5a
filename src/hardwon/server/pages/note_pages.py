"""The pages that list, show and change notes."""

from collections.abc import Callable
from typing import Any

from starlette.responses import Response

from hardwon.api import Store
from hardwon.curation.moves import Moved
from hardwon.errors import HardwonError, Invalid, Missing
from hardwon.notes.note import Note
from hardwon.notes.triggers import LABELS
from hardwon.runs.layers import PROJECT
from hardwon.server.pages.figures import bars
from hardwon.server.pages.request import Outdated, PageRequest, fingerprint
from hardwon.server.pages.review_pages import answers

PAGE = 25
MAX_SPREAD = 8
# In some writing systems, a longer note would exceed the server's limit on a form's size.
MAX_SHOWN = 100_000
KINDS = ("lesson", "fact", "correction")
MOVED = "moved from "
_BOM = "\ufeff"


def show_all(request: PageRequest, error: HardwonError | None = None) -> Response:
    store, asked = request.store, request.query
    status = asked.get("status") or "active"
    found, pager = request.paged(
        PAGE,
        lambda offset: store.browse(
            asked.get("q", ""),
            status=None if status == "all" else status,
            kind=asked.get("kind"),
            type=asked.get("type"),
            order=asked.get("order") or "newest",
            limit=PAGE,
            offset=offset,
        ),
    )
    filtered = status not in ("active", "all") or any(map(asked.get, ("q", "kind", "type")))
    kinds = (*KINDS, *store.role.owns)
    return request.render("notes", error, found=found, pager=pager, filtered=filtered, kinds=kinds)


def add(request: PageRequest) -> Response:
    try:
        with request.changing() as store:
            text, kind = request.form.get("text", ""), request.form.get("kind", "lesson")
            note = store.add(text, kind=kind, **_typed_lists(request))
    except HardwonError as error:
        if request.store_if_any is None:
            raise
        return show_all(request, error)
    return request.redirect_with(f"Added {note.slug}.", request.url("notes", note.id))


def show(request: PageRequest, error: HardwonError | None = None) -> Response:
    store = request.store
    blame = store.blame(request.name, MAX_SPREAD)
    note = blame.note
    source, plot = None, None
    if note.status != "removed":
        source = _source(store, note)
        step, periods = store.uses(request.name)
        if periods:
            starts, counts = zip(*periods, strict=True)
            plot = bars(step, starts, {("Uses", "good"): counts})
    home = request.layers.get("", store)
    editable = source is not None and len(source) <= MAX_SHOWN
    return request.render(
        "note",
        error,
        blame=blame,
        note=note,
        longest=MAX_SHOWN,
        seen=fingerprint(source),
        source=store.context.guard().scrub(source.lstrip(_BOM)) if source and editable else None,
        answers=answers(store, blame.origin.answers),
        plot=plot,
        overridden=store.role.shared and home.role == PROJECT and home.overridden(note),
        holdback=store.config().holdback,
        unconfirmed=note.stop and note.path in [each.path for each in store.unconfirmed_stops()],
    )


def act(request: PageRequest) -> Response:
    if request.form.get("do") == "move" and request.layers:
        return _move(request)
    verb, change = request.action(_ACTIONS)
    try:
        with request.changing() as store:
            note = change(store, request, _unchanged_source(store, request.name, request))
    except Missing:
        raise
    except HardwonError as error:
        return show(request, error)
    return request.redirect_with(f"{verb} {note.slug}.", request.here())


def _move(request: PageRequest) -> Response:
    to = request.form.get("to", "")
    try:
        moved = _moved(request, request.name, to)
    except HardwonError as error:
        return show(request, error)
    said = f"Moved {moved.note.slug} to the {to} store."
    if moved.waiting:
        said += f" It stays in the {moved.source} store too, until it is on this one's remote."
    if moved.merged:  # Moving it back would take away a note that the other store had.
        said = f"The {to} store had this already, as {moved.note.slug}."
        return request.redirect_with(said, request.here(), change="" if moved.waiting else None)
    change = f"{MOVED}{moved.source} {moved.note.id}"
    return request.redirect_with(said, _address_of(request, moved), change=change)


def move_back(request: PageRequest, change: str) -> Response:
    """Undo the move that brought a note to the store that is shown."""
    source, _, id = change.removeprefix(MOVED).partition(" ")
    return request.redirect_with(
        "Undone.", _address_of(request, _moved(request, id, source)), change=""
    )


def _moved(request: PageRequest, name: str, to: str) -> Moved:
    if to not in [each.role.name for each in request.layers.values()]:
        raise Invalid("This project has no such store. Load the page again.")
    home = request.layers[""]
    with request.changing() as store:
        if "seen" in request.form:
            _unchanged_source(store, name, request)
        return home.move(f"{store.role.name}/{store.note(name).id}", to)


def _address_of(request: PageRequest, moved: Moved) -> str:
    is_home = moved.to == request.layers[""].role.name
    return request.url("notes", moved.note.id, store="" if is_home else moved.to)


def show_stale(request: PageRequest) -> Response:
    store = request.store
    stale, pager = request.paged(
        PAGE, lambda offset: store.stale(request.project, limit=PAGE, offset=offset)
    )
    listed = [(each, fingerprint(_source(store, each.note))) for each in stale]
    return request.render("stale", listed=listed, pager=pager)


def act_on_stale(request: PageRequest) -> Response:
    verb, name = request.action({"keep": "Kept", "retire": "Retired"}), request.form.get("path", "")
    with request.changing() as store:
        source = _unchanged_source(store, name, request)
        listed, _ = request.paged(
            PAGE, lambda offset: store.stale(request.project, limit=PAGE + 1, offset=offset), more=1
        )
        paths = [each.note.path for each in listed]
        following = listed[paths.index(name) + 1 :] if name in paths else []
        if verb == "Kept":
            note = store.keep(name, project=request.project)
        else:
            note = store.retire(name, "stale", expect=source)
    to = request.at_card(following[0].note.id if following else "")
    return request.redirect_with(f"{verb} {note.slug}.", to, note.id)


def _source(store: Store, note: Note) -> str | None:
    try:
        return store.read(note.path)
    except Missing:
        return None  # A secret was masked in its path.


def _unchanged_source(store: Store, name: str, request: PageRequest) -> str | None:
    """Return the note's file, or raise Outdated if it has changed since the page was shown."""
    source = _source(store, store.note(name))
    if not request.has_seen(fingerprint(source)):
        raise Outdated("This note changed meanwhile, so nothing was done. Look at it again.")
    return source


def _edit_text(store: Store, request: PageRequest, source: str | None) -> Note:
    return store.edit(request.name, request.form.get("text", ""), expect=source)


def _edit_file(store: Store, request: PageRequest, source: str | None) -> Note:
    """Save the whole file, restoring the byte order mark and line endings that a form loses."""
    start = _BOM if source and source.startswith(_BOM) else ""
    ending = "\r\n" if source and "\r\n" in source else "\n"
    typed = start + request.form.get("text", "").replace("\n", ending)
    return store.edit(request.name, source=typed, expect=source)


def _typed_lists(request: PageRequest) -> dict[str, Any]:
    return {key: request.form.get(key, "").splitlines() for key in LABELS}


def _edit_triggers(store: Store, request: PageRequest, source: str | None) -> Note:
    return store.edit(request.name, expect=source, **_typed_lists(request))


def _stop(store: Store, request: PageRequest, source: str | None) -> Note:
    """Set or confirm a stop, but only for the words that the page showed."""
    seen = store.note(request.name)
    _unchanged_source(store, request.name, request)
    return store.stop(request.name, seen=seen)


def _retire(store: Store, request: PageRequest, source: str | None) -> Note:
    return store.retire(request.name, request.form.get("reason", ""), expect=source)


_ACTIONS: dict[str, tuple[str, Callable[[Store, PageRequest, str | None], Note]]] = {
    "edit": ("Saved", _edit_text),
    "edit-file": ("Saved", _edit_file),
    "edit-triggers": ("Saved", _edit_triggers),
    "pin": ("Pinned", lambda store, request, _: store.pin(request.name)),
    "unpin": ("Unpinned", lambda store, request, _: store.pin(request.name, False)),
    "stop": ("Set the stop of", _stop),
    "unstop": ("Lifted the stop of", lambda store, request, _: store.stop(request.name, False)),
    "retire": ("Retired", _retire),
    "restore": ("Restored", lambda store, v, _: store.restore(v.name)),
}
