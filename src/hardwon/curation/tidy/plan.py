"""Work out what to suggest, with no model. What a judge has said earlier comes from the cache."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from hardwon.curation.likeness import NEGATION
from hardwon.curation.tidy.pairs import alike_pairs
from hardwon.curation.tidy.renames import fates
from hardwon.curation.tidy.suggestions import (
    Suggestion,
    change,
    choose,
    details,
    digest,
    either,
    is_marked,
    joined,
    key_of,
    merge,
    replace,
    sentences,
)
from hardwon.evidence.stale import PAIR_KEPT, Stale, project_folder, stale
from hardwon.files import StrPath
from hardwon.notes.globs import are_apart
from hardwon.notes.note import Note, full_text
from hardwon.notes.triggers import make_triggers
from hardwon.runs.context import Context
from hardwon.runs.visible_notes import VisibleNotes
from hardwon.store import queries
from hardwon.store.findings import read_findings, save_findings
from hardwon.store.view import duplicate_key

_ALIKE = 0.6
_HOLDERS = 24
_PAIRS = "pairs"
_ORDER = ("merge", "replace", "fix", "retire", "choose")
# Where a second claim may begin.
_MORE = re.compile(r"(?i)[;,:.!?]\s+\S|[；，：。！？、]\S|\n|\s[-–—(]|\b(?:and|but|so|unless)\b")


class Finding(NamedTuple):
    """What a judge said of two notes, by their ids."""

    older: str
    newer: str
    relation: str
    text: str | None = None
    """The two as one note, if a model wrote that and it passed every check."""


class Survey:
    """The active notes of `main`, oldest first, and what is known of pairs of them."""

    def __init__(self, context: Context) -> None:
        self.context, self.view, self.guard = context, context.repo.view(), context.guard()
        view = self.view
        self.rows = list(queries.oldest_first(view))
        self._all = view.notes(self.rows)
        # A fact that waits for its branch must still find the note that it will replace.
        awaited = {id for note in view.notes(view.waiting_rows()) for id in note.supersedes}
        safe = VisibleNotes(view, context, self.guard).without_secrets(self._all)
        self.notes = {note.id: note for note in safe if note.id not in awaited}
        self.findings = read_findings(view.db)
        words = (word for _, detail in view.ledger.restorations() for word in detail.split())
        self._dismissed = {word.removeprefix(PAIR_KEPT) for word in words}

    @cached_property
    def _likeness(self) -> Sequence[tuple[float, str, str]]:
        version = digest(self.rows)
        if self.findings.get(_PAIRS, [None])[0] != version:
            texts = {note.id: full_text(note) for note in self._all}
            self.findings[_PAIRS] = version, alike_pairs(self.view.db, texts)
            save_findings(self.view.db, {_PAIRS: self.findings[_PAIRS]})
        return list(self.findings[_PAIRS][1])

    def pair(self, *ids: str) -> list[Note]:
        """Return these notes, or none if there is no reason to compare them."""
        notes = [self.notes[id] for id in ids if id in self.notes]
        if len(notes) < 2 or are_apart(notes[0].paths, notes[1].paths):
            return []
        return [] if self.is_dismissed(notes) else notes

    def is_dismissed(self, notes: Sequence[Note]) -> bool:
        return bool(self._dismissed) and key_of(notes) in self._dismissed

    def alike(self, least: float, most: float = 2) -> Iterator[list[Note]]:
        """Yield the pairs whose likeness is in a range, the most alike first."""
        pairs = (self.pair(*ids) for likeness, *ids in self._likeness if least <= likeness < most)
        return filter(None, pairs)

    def judged(self) -> Iterator[tuple[list[Note], Finding]]:
        """Yield what a judge found of pairs that still read as they did."""
        for key, saved in self.findings.items():
            if key != _PAIRS and (finding := Finding(*saved)).relation != "unrelated":
                notes = self.pair(finding.older, finding.newer)
                if notes and key_of(notes) == key:
                    yield notes, finding


def suggest(context: Context, project: StrPath | None) -> list[Suggestion]:
    """List the suggestions for a store. No note is in two, so any of them can be accepted."""
    survey = Survey(context)
    found = [
        *_copies(survey),
        *map(contained, _sharing_sentences(survey)),
        *(_as_judged(*each) for each in survey.judged()),
        *_stale(survey, project_folder(project)),
    ]
    unjudged = (pair for pair in survey.alike(_ALIKE) if key_of(pair) not in survey.findings)
    definite_first = sorted(filter(None, found), key=lambda each: each.action == "choose")
    taken: set[str] = set()
    chosen = []
    for each in chain(definite_first, map(_as_alike, unjudged)):
        if taken.isdisjoint(ids := [note.id for note in each.notes]):
            taken.update(ids)
            chosen.append(each)
    return sorted(chosen, key=lambda each: _ORDER.index(each.action))


def by_worth(notes: Sequence[Note]) -> list[Note]:
    """Put first the note to keep: a marked one, else the most used, else the oldest."""
    return sorted(notes, key=lambda note: (not is_marked(note), -note.uses))


def _copies(survey: Survey) -> Iterator[Suggestion | None]:
    groups: dict[tuple[bytes, bool], list[Note]] = {}
    for note in survey.notes.values():
        groups.setdefault(duplicate_key(note), []).append(note)
    for group in groups.values():
        first, *rest = by_worth(group)
        notes = [first, *(note for note in rest if not is_marked(note))]
        if notes[1:] and not survey.is_dismissed(notes):
            yield merge("duplicate", "They say the same, word for word.", notes)


def _sharing_sentences(survey: Survey) -> Iterator[list[Note]]:
    """Pair each note with the first few longer ones that have its rarest sentence."""
    said = {id: sentences(full_text(note)) for id, note in survey.notes.items()}
    having: dict[str, list[str]] = {}
    for id, own in said.items():
        for sentence in own:
            having.setdefault(sentence, []).append(id)
    for id, own in said.items():
        rarest = min(map(having.__getitem__, sorted(own)), key=len, default=[])
        yield from filter(None, (survey.pair(o, id) for o in rarest[:_HOLDERS] if own < said[o]))


def contained(pair: Sequence[Note]) -> Suggestion | None:
    """Suggest a merge if one note has every sentence of the other."""
    for kept, other in (pair, pair[::-1]):
        if sentences(full_text(other)) < sentences(full_text(kept)):
            return merge("duplicate", "The first has every sentence of the second.", [kept, other])
    return None


def _as_judged(pair: list[Note], finding: Finding) -> Suggestion | None:
    older, newer = pair
    if finding.relation == "outdated":
        why = "The judge finds that the newer note corrects the older."
        if _MORE.search(full_text(older)):
            why += " The older may say more that still holds: to keep that, edit it."
            return either("outdated", why, pair[::-1])
        return replace("outdated", why, newer, older) or either("outdated", why, pair)
    if finding.relation in ("contradicts", "unsure"):
        can = "cannot" if finding.relation == "contradicts" else "may not"
        return either("contradicts", f"The judge finds that they {can} both be right.", pair)
    if finding.text:
        why = "They overlap. A model merged them, and the judge finds nothing lost or added."
        written = merge("overlaps", why, by_worth(pair), finding.text)
    else:
        written = covered(pair, finding.relation)
    if finding.relation == "same_subject":  # That alone is not worth a person's time.
        return written
    why = "The judge finds that they overlap."
    return written or either("overlaps", why, pair, joined("overlaps", pair))


def covered(pair: list[Note], relation: str) -> Suggestion | None:
    """Suggest a merge if the judge finds that the older note says it all.

    A newer one that "covers it more fully" may still leave a fact out.
    """
    why = "The judge finds that the first says all that the second says."
    return merge("duplicate", why, pair) if relation == "duplicate" else None


def _as_alike(pair: list[Note]) -> Suggestion:
    one, other = map(full_text, pair)
    if len(NEGATION.findall(one)) != len(NEGATION.findall(other)):
        return either("alike", "They read alike, but one denies what the other does not.", pair)
    if details(one) - details(other) and details(other) - details(one):
        return either("alike", "They read alike, but give different values or names.", pair)
    return either("alike", "They share most of their words.", pair, joined("alike", pair))


def _stale(survey: Survey, project: Path | None) -> Iterator[Suggestion | None]:
    found = stale(survey.context.repo, survey.guard, project, None, 0).items
    became = fates(project, {file for each in found for file in each.files}) if project else {}
    for each in found:
        if each.note.id in survey.notes and not (is_marked(each.note) and each.reason == "unused"):
            yield _as_stale(each, became)


def _as_stale(found: Stale, became: dict[str, str | None]) -> Suggestion:
    note, reason, why = found.note, found.reason, f"{found.why[0].upper()}{found.why[1:]}."
    definite = None
    if renamed := {file: new for file in found.files if (new := became.get(file))}:
        names = "|".join(map(re.escape, renamed))
        whole_name = re.compile(rf"(?<![\w./-])(\./)?({names})(?![\w/-]|\.\w)", re.ASCII)

        def fixed(text: str) -> str:
            return whole_name.sub(lambda match: (match[1] or "") + renamed[match[2]], text)

        said = "; ".join(f"{old} is now {new}" for old, new in renamed.items())
        lists = make_triggers(map(fixed, note.paths), map(fixed, note.commands), note.errors)
        text = note.text if fixed(note.text) != note.text else full_text(note)
        definite = change("fix", reason, f"In git, {said}.", [note], fixed(text), lists)
    elif reason == "unused" or (found.files and _is_all_about(found, became)):
        definite = change("retire", reason, why, [note])
    return definite or choose(reason, why, [note], change("retire", reason, "Retire it.", [note]))


def _is_all_about(found: Stale, became: dict[str, str | None]) -> bool:
    """Return whether every sentence of a note names a file that git saw deleted."""
    deleted = [file.lower() for file in found.files if file in became]
    said = sentences(full_text(found.note))
    return all(any(file in each.lower() for file in deleted) for each in said)
