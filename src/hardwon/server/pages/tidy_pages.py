"""The page of `tidy`'s suggestions, which a person accepts or dismisses."""

from collections.abc import Sequence
from typing import NamedTuple

from starlette.responses import Response

from hardwon.curation.tidy.suggestions import Suggestion
from hardwon.errors import HardwonError
from hardwon.guard.display import counted
from hardwon.notes.note import Note, full_text
from hardwon.server.pages.figures import Piece, compare
from hardwon.server.pages.request import Outdated, PageRequest
from hardwon.server.pages.review_pages import MAX_COMPARED, PAGE


class Card(NamedTuple):
    """A suggestion, with its notes' texts and any new one marked where they differ."""

    suggestion: Suggestion
    notes: Sequence[tuple[Note, Sequence[Piece]]]
    new: Sequence[Piece]


def show(request: PageRequest, error: HardwonError | None = None) -> Response:
    found = request.store.tidy(request.project)
    listed, pager = request.paged(PAGE, lambda offset: (found[offset:], len(found)))
    cards, definite = map(_card, listed), [each.id for each in listed if each.action != "choose"]
    return request.render(
        "tidy", error, cards=list(cards), definite=definite, pager=pager, longest=MAX_COMPARED
    )


def act(request: PageRequest) -> Response:
    accepts = request.action({"accept": True, "dismiss": False})
    ids = request.form.get("ids", "").split()[:PAGE]
    accept, dismiss = (ids, []) if accepts else ([], ids)
    try:
        with request.changing() as store:
            done = store.apply_tidy(accept, dismiss=dismiss, project=request.project)
        left = list(dict.fromkeys(done.left.values()))
        if not (done.applied or done.dismissed):
            raise Outdated(" ".join(["Nothing was done.", *left]))
    except HardwonError as error:
        return show(request, error)
    said = f"Made {counted(len(done.applied), 'change')}." if accepts else "Dismissed it."
    skipped = [f"Skipped {len(done.left)}.", *left] if left else []
    to = request.at_card(request.form.get("next", ""))
    return request.redirect_with(" ".join([said, *skipped]), to, request.form.get("card", ""))


def _card(suggestion: Suggestion) -> Card:
    notes = suggestion.notes
    texts = [full_text(note)[:MAX_COMPARED] for note in notes]
    against = [suggestion.text or texts[-1], *[suggestion.text or texts[0]] * len(texts[1:])]
    marked = [compare(text, other)[0] for text, other in zip(texts, against, strict=True)]
    new = compare(texts[0], suggestion.text)[1] if suggestion.text else []
    return Card(suggestion, list(zip(notes, marked, strict=True)), new)
