"""Learn from past conversations: plan a pass, ask the writer, and judge what it returns.

Start at `reflect`. Each step is saved in the ledger before the next begins, so a pass that is cut
short is simply run again.
"""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from hardwon.curation.cached_judge import CachedJudge
from hardwon.curation.capacity import watching_limit
from hardwon.curation.held import REFLECTED, entries
from hardwon.curation.publish import Publisher, finish_sharing
from hardwon.curation.reflect_draft import OneCall, draft_notes
from hardwon.curation.report import Item, Pending, RunReport, pending
from hardwon.errors import Blocked, JudgeFailed
from hardwon.files import StrPath, locked
from hardwon.guard.guard import Guard
from hardwon.guard.secrets import is_matchable
from hardwon.judges.function import FunctionJudge
from hardwon.judges.harness_judge import NoLogin, NotAsked, UsageLimit
from hardwon.judges.resolve import resolve_judge
from hardwon.progress import tracked
from hardwon.reflection.broken_rules import BrokenRule, broken_rule
from hardwon.reflection.destination import Models, models_for
from hardwon.reflection.history import find_transcripts
from hardwon.reflection.ledger import Cited, Ledger, LedgerFolder, Source
from hardwon.reflection.plan import Batch, Progress, ReflectionPlan, make_plan
from hardwon.reflection.scrubbing import Private
from hardwon.reflection.trust import Rules, check_notes
from hardwon.runs.context import Context
from hardwon.runs.folder import new_run_id
from hardwon.runs.layers import role_of, run_id_in
from hardwon.runs.rule_files import Agent
from hardwon.runs.rules import RuleText, all_rules
from hardwon.runs.visible_notes import VisibleNotes
from hardwon.store.costs import record_costs
from hardwon.store.places import remember_layers, remember_places

Wanted = Callable[[Source], bool]
Layers = Callable[[bool], Sequence[Context]]
"""Gives the project's store and those after it. With True, it first makes any that is missing."""

_WAIT_SECONDS = 3600
_MAX_FAILURES = 3
_NEAREST_EACH, _NEAREST_BYTES = 2, 8000


@dataclass
class Reflection:
    """What a pass did. `runs` has the reports of each store, by the name of its role.

    `left` counts the batches that a later pass will take up, and `failure` is why the writer or the
    judge last gave no answer. `left_out` counts, by source, the conversations that were not sent
    since they had used another provider. `notices` are sentences for the person.
    """

    runs: dict[str, list[RunReport]] = field(default_factory=dict)
    calls: int = 0
    left: int = 0
    failure: JudgeFailed | None = None
    left_out: Mapping[Source, int] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)
    unpushed: Pending | None = None

    def add(self, later: "Reflection") -> None:
        """Add the result of another part of the same plan."""
        for role, runs in later.runs.items():
            self.runs.setdefault(role, []).extend(runs)
        self.calls += later.calls
        self.left += later.left
        self.notices += later.notices
        self.failure = later.failure or self.failure
        self.unpushed = later.unpushed or self.unpushed

    @property
    def accepted(self) -> list[Item]:
        return [item for runs in self.runs.values() for run in runs for item in run.accepted]

    @property
    def held(self) -> list[Item]:
        return [item for runs in self.runs.values() for run in runs for item in run.held]

    @property
    def refused(self) -> list[Item]:
        return [item for runs in self.runs.values() for run in runs for item in run.refused]


def plan_reflection(
    context: Context,
    paths: Iterable[StrPath],
    origins: Mapping[str, str] | None = None,
    only: Wanted | None = None,
    since: Mapping[str, float] | None = None,
) -> ReflectionPlan:
    """Return what a pass over some transcripts, by default the project's, would send."""
    if context.repo.is_worker:
        raise Blocked("A worker only proposes. Reflect in a full clone of its remote.")
    found, ledger = find_transcripts(paths, context.project), LedgerFolder(context.repo).read()
    wanted = only or (lambda _: True)
    return make_plan(found, ledger, partial(_guard, context), origins or {}, wanted, since or {})


def reflect(
    layers: Layers,
    what: Iterable[StrPath] | ReflectionPlan,
    judge: Any,
    writer: Any,
    *,
    anywhere: bool,
    max_calls: int | None,
) -> Reflection:
    """Carry out a plan, or plan a pass over some transcripts and carry that out."""
    context = layers(False)[0]
    resolve_judge(judge)  # A wrong name is reported before anything is read.
    models = cache(partial(models_for, judge=judge, writer=writer, cwd=_folder_of(context)))

    def is_allowed(source: Source) -> bool:
        return models(source).stay or anywhere

    plan = (
        what
        if isinstance(what, ReflectionPlan)
        else plan_reflection(context, what, None, is_allowed)
    )
    result = Reflection(left_out=dict(plan.left_out))
    for batch in plan.batches:
        if not is_allowed(source := batch.source):
            count = result.left_out.get(source, 0) + batch.conversations
            result.left_out = {**result.left_out, source: count}
    folder = LedgerFolder(context.repo)
    # One pass at a time, so that no episode is sent twice.
    with locked(folder.make() / "pass.lock", _WAIT_SECONDS):
        _Pass(layers, folder, models, result).run(plan.only(is_allowed), max_calls)
    return result


class _Pass:
    def __init__(
        self,
        layers: Layers,
        folder: LedgerFolder,
        models: Callable[[Source], Models],
        result: Reflection,
    ) -> None:
        self._layers, self._folder, self._result = layers, folder, result
        self._models = models
        self._project = layers(False)[0]
        self._publishers: dict[Path, Publisher] = {}
        self._rules: dict[str, list[RuleText]] = {}

    def run(self, plan: ReflectionPlan, max_calls: int | None) -> None:
        with self._folder.editing() as ledger:
            for cause, owners in plan.failures.items():
                ledger.failures[cause] = {**owners, **ledger.failures.get(cause, {})}
            _advance(ledger, plan.idle)
        waiting = [notes for notes in ledger.waiting().values() if notes[0].source in plan.sources]
        judging = {source: int(bool(self._models(source).judge)) for source in plan.sources}
        steps = [(judging[notes[0].source], partial(self._decide, notes)) for notes in waiting]
        steps += [(1 + judging[each.source], partial(self._learn, each)) for each in plan.batches]
        self._result.left, failures = len(steps), 0
        for calls, step in tracked(steps, "Reflecting"):
            if max_calls is not None and self._result.calls + calls > max_calls:
                break
            try:
                step()
                self._result.left -= 1
            except JudgeFailed as error:
                self._result.failure, failures = error, failures + 1
                if failures == _MAX_FAILURES or isinstance(error, UsageLimit | NoLogin | NotAsked):
                    break
        self._finish()

    def _learn(self, batch: Batch) -> None:
        """Ask the writer about a batch, save its notes, and have them judged."""
        ledger = self._folder.read()
        # Another pass may have got there since the plan was made.
        fresh = [
            each
            for each in batch.excerpts
            if each.id not in ledger.done
            and not (each.cause and ledger.cause(each.cause).sent_at >= each.conversations)
        ]
        batch, written = replace(batch, excerpts=fresh), []
        guard, run = _guard(self._project, batch.private), new_run_id(REFLECTED)
        if fresh:
            writer = self._models(batch.source).writer
            nearest = [] if isinstance(writer.ask, FunctionJudge) else self._nearest(batch)
            self._result.calls += 1
            written = writer.write([each.for_writer() for each in fresh], nearest)
        own, every = self._rules_of(batch.source.harness), self._rules_of("")
        private = [rule.text for rule in (*own, *every) if rule.private]
        rules = Rules([rule.text for rule in every if not rule.private], private)
        notes, dropped = check_notes(written, batch, run, guard, rules)
        project = str(_folder_of(self._project))
        notes = [n._replace(rule=_rule_behind(n, own, guard), project=project) for n in notes]
        with self._folder.editing() as ledger:
            _advance(ledger, batch.progress)
            for each in fresh:
                ledger.done.add(each.id)
                ledger.sent[each.conversation] = ledger.sent.get(each.conversation, 0) + len(
                    each.text
                )
                if each.cause:
                    ledger.told[each.cause] = each.conversations
            ledger.notes += notes
        refused = [Item(position=position, reason=reason) for position, reason in dropped]
        if refused:
            self._report(self._project, RunReport(run, refused=refused))
        if notes:
            self._decide(notes)

    def _decide(self, notes: Sequence[Cited]) -> None:
        """Judge one run's notes in one call, and commit to each store those that it takes."""
        run, texts = notes[0].run, self._rules_of(notes[0].source.harness)
        rules = "\n\n".join(dict.fromkeys(rule.text for rule in texts))
        shares = [
            (publisher, run_id_in(publisher.repo, self._project.repo, run), own)
            for publisher, own in self._by_store(notes).items()
        ]
        found = self._models(notes[0].source).judge
        judge = OneCall(found) if found else None
        kept: dict[int | None, str] = {}
        try:
            for publisher, id, own in shares[1:]:
                if judge:
                    judge.expect(publisher, id, own, rules)
            for publisher, id, own in shares:
                build = partial(draft_notes, run=id, notes=own, rules=rules)
                with watching_limit(publisher.repo):
                    cached = CachedJudge(judge, publisher.repo.cache)
                    report = publisher.publish(build, "curator", judge=cached)
                if report:
                    self._report(publisher.context, replace(report, sha=publisher.sha))
                    items = (*report.accepted, *report.duplicates, *report.held)
                    kept |= {item.position: str(item.id) for item in items}
                    broken = {item.position for item in report.held if item.reason == "rule_fails"}
                    self._result.notices += [
                        str(n.rule) for n in own if n.rule and n.position in broken
                    ]
        finally:
            self._result.calls += judge.calls if judge else 0
        with self._folder.editing() as ledger:
            ledger.notes = [n._replace(is_judged=True) if n.run == run else n for n in ledger.notes]
            for note in notes:
                causes = {each.cause for each in note.episodes} - {""}
                if causes and (name := kept.get(note.position)):
                    ledger.noted |= causes
                    ledger.covers[name] = sorted({*ledger.covers.get(name, ()), *causes})

    def _by_store(self, notes: Sequence[Cited]) -> dict[Publisher, list[Cited]]:
        takes = role_of(self._project.repo).takes
        stores = self._layers(not all(takes(note.kind) for note in notes))
        shares: dict[Publisher, list[Cited]] = {}
        for note in notes:
            if home := next((c for c in stores if role_of(c.repo).takes(note.kind)), None):
                shares.setdefault(self._publisher(home), []).append(note)
            else:
                item = Item(position=note.position, reason="not_personal")
                self._report(self._project, RunReport(note.run, refused=[item]))
        return shares

    def _publisher(self, context: Context) -> Publisher:
        """It has no judge of its own, so catching up with the remote costs no call."""
        if (root := context.repo.root) not in self._publishers:
            if root != self._project.repo.root:
                remember_layers(self._project.repo.private, [root])
                remember_places(context.repo.private, [self._folder.make()])
            self._publishers[root] = Publisher(context, context.guard())
            self._publishers[root].catch_up()
        return self._publishers[root]

    def _report(self, context: Context, report: RunReport) -> None:
        runs = self._result.runs.setdefault(role_of(context.repo).name, [])
        if runs and runs[-1].run == report.run:
            report.refused[:0] = runs.pop().refused
        runs.append(report)

    def _nearest(self, batch: Batch) -> list[str]:
        found: dict[str, None] = {}
        for context in self._layers(False):
            visible = VisibleNotes(context.repo.view(), context, context.guard())
            for excerpt in batch.excerpts:
                near = visible.search(excerpt.text, _NEAREST_EACH)
                found |= dict.fromkeys(note.description or note.text for note in near)
        room = _NEAREST_BYTES
        return [text for text in found if (room := room - len(text.encode())) >= 0]

    def _rules_of(self, harness: str) -> list[RuleText]:
        """A judge gets the private rules of its conversations' own harness, and of no other."""
        if harness not in self._rules:
            agent = Agent(_folder_of(self._project), harness, self._project.environ)
            self._rules[harness] = all_rules(agent)
        return self._rules[harness]

    def _finish(self) -> None:
        """Push, and forget the episodes of notes that no longer wait for anyone."""
        for publisher in self._publishers.values():
            publisher.push()
            finish_sharing(publisher)
            if publisher.unpushed:
                self._result.unpushed = pending("", publisher.unpushed)
            publisher.repo.tidy()
        stores = {c.repo.root: c for c in self._layers(False)}
        stores |= {root: publisher.context for root, publisher in self._publishers.items()}
        held = {e.id for c in stores.values() for e in entries(c.repo.review(), Guard())}
        with self._folder.editing() as ledger:
            ledger.notes = [note for note in ledger.notes if not note.is_judged or note.id in held]
        if costs := ledger.costs():
            record_costs(self._project.repo.private, costs)


def _folder_of(context: Context) -> Path:
    return Path(context.project or os.sep)


def _guard(context: Context, private: Private) -> Guard:
    return context.guard(list(filter(is_matchable, private.credentials)), private.case_values)


def _advance(ledger: Ledger, progress: Progress) -> None:
    ledger.files |= progress.files
    ledger.done |= progress.episodes


def _rule_behind(note: Cited, rules: Sequence[RuleText], guard: Guard) -> BrokenRule | None:
    failures = [(each.command, each.conversations) for each in note.episodes if each.cause]
    rule = broken_rule(failures, {rule.name: rule.text for rule in rules})
    return rule and rule._replace(line=guard.scrub(rule.line))
