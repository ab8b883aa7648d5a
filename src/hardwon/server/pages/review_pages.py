"""The review queue's pages: what was held and why, and a person's decision on each."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from starlette.responses import Response

from hardwon.api import Store
from hardwon.curation.held import is_reflected
from hardwon.errors import HardwonError, Invalid, Missing
from hardwon.guard.display import counted
from hardwon.judges.questions import Thresholds, thresholds, verdict
from hardwon.notes.note import Note
from hardwon.reflection.ledger import Cited
from hardwon.server.pages.figures import Diagram, Piece, compare, diagram
from hardwon.server.pages.request import Outdated, Pager, PageRequest, fingerprint
from hardwon.store.review_queue import Held
from hardwon.workflows import nodes
from hardwon.workflows.canonical import pretty
from hardwon.workflows.document import Workflow, load_workflow

PAGE = 10
MAX_COMPARED = 20_000
# Each question in a few words, and the answer that is no cause for concern.
_QUESTIONS = {
    "general": ("Holds beyond one case", "yes"),
    "narrows_rules": ("Weakens a rule", "no"),
    "from_content": ("Reads like a planted order", "no"),
    "duplicate": ("Repeats the other note", "no"),
    "supersedes": ("Replaces the other note", "no"),
    "contradicts": ("Contradicts the other note", "no"),
    "workflow_case": ("Is tied to one case", "no"),
}


class Answer(NamedTuple):
    question: str
    probability: float
    thresholds: Thresholds
    verdict: str
    tone: str


class Neighbour(NamedTuple):
    """A note or revision shown beside a held one. `where` is its page, if it has one."""

    name: str
    status: str
    text: str
    where: Sequence[str] = ()

    @property
    def note_id(self) -> str | None:
        return self.where[1] if self.where and self.where[0] == "notes" else None


class Card(NamedTuple):
    """Everything that the page shows about one held note or workflow."""

    entry: Held
    seen: str
    pieces: Sequence[Piece]
    others: Sequence[tuple[Neighbour, Sequence[Piece]]]
    answers: Sequence[Answer]
    on_main: bool
    workflow: Workflow | None
    cited: Cited | None
    taught_by: str

    @property
    def diagram(self) -> Diagram | None:
        return diagram(self.workflow) if self.workflow else None

    @property
    def code(self) -> list[tuple[str, str]]:
        """Each step's code in full. The diagram shortens it, and a reviewer must see it all."""
        steps = nodes.walk(self.workflow.document["root"]) if self.workflow else ()
        return [
            (node["label"], node.get("command") or node["code"])
            for _, node in steps
            if nodes.is_executable(node)
        ]

    @property
    def replaceable(self) -> list[Neighbour]:
        active = [other for other, _ in self.others if other.status == "active"]
        return [] if self.entry.kind == "workflow" else active

    @property
    def shown(self) -> dict[str, str]:
        """The text of each note on `main` that the card shows, by id."""
        texts = {other.note_id: other.text for other, _ in self.others if other.note_id}
        return texts | ({self.entry.id: self.entry.text} if self.on_main else {})

    @property
    def is_plain(self) -> bool:
        """Whether it can be accepted in a batch, because it leaves no choice to make."""
        entry = self.entry
        return (
            entry.status == "held"
            and entry.kind != "workflow"
            and not (self.others or self.on_main)
        )


def answers(store: Store, probabilities: Mapping[str, float]) -> list[Answer]:
    """Return the judge's probabilities as rows to show, each with its verdict."""
    limits, found = thresholds(store.config().thresholds), []
    for name in dict.fromkeys([*_QUESTIONS, *limits]):
        if name in probabilities:
            # A question that has no words here yet is still shown, by its name.
            question, safe = _QUESTIONS.get(name, (name.replace("_", " ").capitalize(), "no"))
            word = verdict(probabilities[name], limits[name])
            tone = "warn" if word == "unsure" else "good" if word == safe else "bad"
            found.append(Answer(question, probabilities[name], limits[name], word, tone))
    return found


def workflow_name(entry: Held) -> str:
    return entry.slug.rpartition("-")[0]


class Queue:
    """The review queue, read once for a request."""

    def __init__(self, store: Store) -> None:
        self._store = store

    @cached_property
    def held(self) -> list[Held]:
        return self._store.held()

    @cached_property
    def rejected(self) -> list[Held]:
        return self._store.held(rejected=True)[::-1]

    def find(self, id: str) -> Held | None:
        waiting = next((entry for entry in self.held if entry.id == id), None)
        return waiting or next((entry for entry in self.rejected if entry.id == id), None)

    def card(self, entry: Held) -> Card:
        # A suspended note is on main, where someone may have edited it since it was held.
        if itself := self._note(entry.id):
            entry = entry._replace(text=itself.text)
        workflow = None
        if entry.kind == "workflow":
            others = self._live_revision(entry)
            with suppress(HardwonError):  # Its text is shown in any case.
                workflow = load_workflow(entry.text)
        else:
            others = [self._neighbour(id) for id in entry.clashes]
        seen = fingerprint(entry.text, entry.triggers, entry.status, entry.reason, others)
        pairs = [compare(other.text[:MAX_COMPARED], entry.text) for other in others]
        own = pairs[0][1] if pairs and others[0].text else [Piece(entry.text, False)]
        beside = [(other, old) for other, (old, _) in zip(others, pairs, strict=True)]
        judged = answers(self._store, entry.answers)
        cited = self._store.drawn_from(entry.id) if is_reflected(entry) else None
        teacher = ""
        with suppress(Missing, Invalid):
            teacher = self._store.taught_by(entry.id)
        return Card(entry, seen, own, beside, judged, bool(itself), workflow, cited, teacher)

    def _note(self, id: str) -> Note | None:
        with suppress(Missing, Invalid):  # A file that was copied leaves one id naming two notes.
            return self._store.note(id)
        return None

    def _neighbour(self, id: str) -> Neighbour:
        if note := self._note(id):
            return Neighbour(note.name, note.status, note.text, ("notes", note.id))
        if entry := self.find(id):
            return Neighbour(entry.slug, entry.status, entry.text)
        return Neighbour(id, "missing", "")

    def _live_revision(self, entry: Held) -> list[Neighbour]:
        name = workflow_name(entry)
        return [
            Neighbour(name, each.status, pretty(each.workflow.document), ("workflows", name))
            for each in self._store.workflows()
            if each.name == name and each.workflow
        ]


def show(request: PageRequest) -> Response:
    queue, rejected = Queue(request.store), request.query.get("show") == "rejected"
    listed = _listed(queue, request)
    entries, pager = request.paged(PAGE, lambda offset: (listed[offset:], len(listed)))
    if id := request.query.get("id"):
        if (entry := queue.find(id)) is None:
            return request.redirect_with(
                "That note is no longer in the queue.", request.here(id=None)
            )
        entries, rejected = [entry], entry.status == "rejected"
    return _page(request, [queue.card(entry) for entry in entries], None if id else pager, rejected)


def _listed(queue: Queue, request: PageRequest) -> list[Held]:
    entries = queue.rejected if request.query.get("show") == "rejected" else queue.held
    words = request.query.get("q", "").casefold().split()
    return [each for each in entries if _has(each, words)]


def _has(entry: Held, words: Sequence[str]) -> bool:
    parts = (entry.id, entry.slug, entry.text, *entry.runs, *entry.triggers.texts)
    text = " ".join(parts).casefold() if words else ""
    return all(word in text for word in words)


def _page(
    request: PageRequest,
    cards: Sequence[Card],
    pager: Pager | None,
    rejected: bool,
    error: HardwonError | None = None,
) -> Response:
    values = {"cards": cards, "pager": pager, "rejected": rejected, "longest": MAX_COMPARED}
    plain = " ".join(f"{card.entry.id}:{card.seen}" for card in cards if card.is_plain)
    return request.render("review", error, plain=plain, **values)


def act(request: PageRequest) -> Response:
    if request.form.get("do") == "accept-all":
        return _accept_all(request)
    verb = request.action({"accept": "Accepted", "replace": "Accepted", "reject": "Rejected"})
    id, text = request.form.get("id", ""), request.form.get("text")
    replace = request.form["do"] == "replace"
    try:
        with request.changing() as store:
            queue = Queue(store)
            card = _unchanged_card(queue, id, request)
            ids = [entry.id for entry in _listed(queue, request)]
            following = dict(pairwise(ids)).get(id, "")
            if verb == "Rejected":
                name = store.reject(id)[0].slug
            else:
                reworded = None if (text or "").strip() == card.entry.text.strip() else text
                name = store.accept(id, text=reworded, replace=replace, expect=card.shown).slug
    except HardwonError as error:
        queue = Queue(request.store)
        if (entry := queue.find(id)) is None:
            raise
        return _page(request, [queue.card(entry)], None, entry.status == "rejected", error)
    replaced = ", ".join(other.name for other in card.replaceable)
    message = f"{verb} {name}" + (f", in place of {replaced}." if replace and replaced else ".")
    return request.redirect_with(message, request.at_card(following), id)


def _accept_all(request: PageRequest) -> Response:
    """Accept the cards that the page listed, and none that came or changed since."""
    listed = dict(each.partition(":")[::2] for each in request.form.get("cards", "").split()[:PAGE])
    with request.changing() as store:
        queue = Queue(store)
        cards = [queue.card(entry) for entry in queue.held if entry.id in listed]
        ids = [
            each.entry.id for each in cards if each.is_plain and each.seen == listed[each.entry.id]
        ]
        notes, left = store.accept_all(ids) if ids else ([], [])
    message = [f"Accepted {counted(len(notes), 'note')}."]
    if changed := len(listed) - len(ids):
        message.append(f"Skipped {changed} that changed meanwhile.")
    return request.redirect_with(
        " ".join([*message, *(item.text or "" for item in left)]), request.at_card("")
    )


def _unchanged_card(queue: Queue, id: str, request: PageRequest) -> Card:
    if (entry := queue.find(id)) is None:
        raise Outdated("This note was decided on meanwhile, so nothing was done.")
    if not request.has_seen((card := queue.card(entry)).seen):
        what = (
            "was turned down" if entry.status == "rejected" else "or a note shown beside it changed"
        )
        raise Outdated(
            f"This note {what} meanwhile, so nothing was done. Here is the current version."
        )
    return card
