"""Judge the notes that a writer drew from one batch, and draft the result for each store."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from hardwon.curation.apply import apply
from hardwon.curation.cached_judge import CachedJudge, Unanswered
from hardwon.curation.capacity import archive_excess
from hardwon.curation.decide import Case, Decision
from hardwon.curation.draft import Draft, safe_slug
from hardwon.curation.judging import CurateOptions, judge_cases
from hardwon.curation.publish import Publisher
from hardwon.curation.report import Item, RunReport
from hardwon.errors import Refused
from hardwon.git.project import Project
from hardwon.git.working_copy import WorkingCopy
from hardwon.judges.questions import Answers, Judge, Question, is_calibrated
from hardwon.notes.work import UNNAMED, parse_work
from hardwon.reflection.destination import stays_with_provider
from hardwon.reflection.ledger import Cited, Excerpt, cited_note
from hardwon.runs.branch_work import lost_work, noted_work
from hardwon.runs.layers import role_of
from hardwon.runs.rule_files import Agent
from hardwon.runs.rules import all_rules
from hardwon.store.review_queue import Held
from hardwon.store.trailers import Record

_AGAINST_RULES = ("narrows_rules", "unsure_narrows_rules")
_NO_BRANCH = "HEAD"  # In Claude Code's transcripts.


def draft_notes(draft: Draft, run: str, notes: Sequence[Cited], rules: str) -> RunReport | None:
    """Decide on a run's notes for one store. Return None if that has been done already.

    There is no proposal, so no other curator can judge them without their episodes. Neither the
    episodes nor the rules enter the draft.
    """
    if draft.view.curated_in(run):
        return None
    draft.require_clean("")  # If this fails, the host's own secrets are at fault, not the notes.
    report, options, cases = RunReport(run), CurateOptions(), []
    draft.record = Record("curated", run)
    for note in notes:
        # A secret may have become known while the note waited.
        if refusals := draft.guard.check_text("\n".join((note.text, *note.triggers.texts))):
            _refuse(draft, report, note.position, refusals[0].reason)
        else:
            cases.append(_case(draft, run, note))
    table = options.threshold_table(draft)
    for decision in judge_cases(draft, cases, options.all_rules(draft, rules), table):
        try:
            with draft.all_or_nothing():
                apply(draft, with_failing_rule(decision, notes), report)
        except Refused as refused:
            _refuse(draft, report, decision.case.position, refused.reasons[0])
    archive_excess(draft, report)
    draft.subject = f"reflect: run {run}: {report.summary()}"
    return report


def _case(draft: Draft, run: str, note: Cited) -> Case:
    slug = safe_slug(draft.guard, note.text, note.id)
    entry = Held(note.id, slug, note.kind, note.text, "held", "", [run], untrusted=True)
    entry = entry._replace(work=_unmerged_work(draft, note))
    return with_episodes(draft, Case(entry.with_triggers(note.triggers), note.position), [note])


def with_episodes(draft: Draft, case: Case, notes: Sequence[Cited]) -> Case:
    """Give a case the episodes and the hold of its note, if that is among `notes`."""
    for note in notes:
        if note.id == case.entry.id:
            episodes = (draft.guard.scrub(each.for_writer()["text"]) for each in note.episodes)
            return case._replace(episodes=tuple(episodes), hold=note.hold)
    return case


def with_failing_rule(decision: Decision, notes: Sequence[Cited]) -> Decision:
    """Hold a note that goes against a rule, if following that rule is what failed."""
    is_broken = any(note.rule and note.id == decision.case.entry.id for note in notes)
    if is_broken and decision.reason in _AGAINST_RULES:
        return Decision(decision.case, "hold", "rule_fails", answers=decision.answers)
    return decision


def open_to_judge(draft: Draft, entry: Held) -> Cited | None:
    """Return a held note with its episodes, if the draft's judge may be shown them and decide.

    Only the background knows a conversation's account, and it cannot vouch for another judge's.
    """
    note, judge = cited_note(draft.repo, entry.id, draft.guard), draft.judge.name
    if note is None or note.hold or not os.path.isdir(note.project):
        return None
    is_local = judge.lower().startswith("py:")
    stays = not note.source.origin and stays_with_provider(note.source, judge)
    return note if is_local or stays else None


def rules_for(draft: Draft, notes: Sequence[Cited]) -> list[str]:
    """Return the rules of the projects and harnesses that some notes came from."""
    places = dict.fromkeys((note.project, note.source.harness) for note in notes)
    agents = (Agent(Path(folder), harness, draft.context.environ) for folder, harness in places)
    return [rule.text for agent in agents for rule in all_rules(agent)]


def _unmerged_work(draft: Draft, note: Cited) -> tuple[str, ...]:
    """Return the work of its episodes' branch. What came up on several is not one's doing."""
    project = WorkingCopy.around(draft.context.project)
    if project is None or role_of(draft.repo).private:
        return ()
    assumed = draft.context.in_project or bool(note.source.origin)
    own = [_was_in(project, each.folder, assumed) for each in note.episodes]
    place, *others = set(map(partial(_checkout_of, project), note.episodes, own)) or {None}
    if others or place is None:
        return ()
    work = noted_work(draft.repo, *place, [note.text], draft.guard)
    if not work and all(own) and place[1] not in ("", _NO_BRANCH):
        ended = max(each.ended for each in note.episodes)
        work = lost_work(draft.repo, project, place[1], ended, draft.guard)
    if work and any(each.branch == UNNAMED for each in note.episodes):
        return parse_work(work)._replace(branch=UNNAMED, about=()).lines()
    return work


def _was_in(project: WorkingCopy, folder: str, assumed: bool) -> bool:
    """Return whether a folder is or was the project's. With `assumed`, any missing one was."""
    if os.path.isdir(folder):
        return bool(project.worktree_at(folder))
    around = WorkingCopy.around(folder)
    return bool((around and around.common == project.common) or (folder and assumed))


def _checkout_of(project: WorkingCopy, episode: Excerpt, is_own: bool) -> tuple[str, str] | None:
    """Return a folder of the project and an episode's branch, which is "" if detached there.

    A transcript may have no branch, or the first one after the agent has left it. So the reflog
    of the episode's worktree decides, where it reaches back that far.
    """
    tree = project.worktree_at(episode.folder)
    branch = tree.branch_at(episode.ended) if tree else None
    if tree and branch == "":
        return tree.top, ""
    if is_own and not tree and episode.branch in ("", _NO_BRANCH):
        return project.top, UNNAMED  # Only its deleted worktree knew.
    if tree and (later := tree.taken_to(episode.edited)) and branch == Project(tree).default:
        branch = later
    return (project.top, name) if (name := branch or episode.branch) else None


def _refuse(draft: Draft, report: RunReport, position: int | None, reason: str) -> None:
    draft.log("refused", "-", reason)
    report.refused.append(Item(position=position, reason=reason))


class OneCall:
    """A judge that puts the questions of several stores into its first request."""

    def __init__(self, judge: Judge) -> None:
        self._judge = judge
        self._expected: list[Question] = []
        self._answers: dict[Question, float] = {}
        self.name, self.stable, self.calibrated = judge.name, judge.stable, is_calibrated(judge)
        self.calls = 0

    def expect(self, publisher: Publisher, run: str, notes: Sequence[Cited], rules: str) -> None:
        """Find out what a store will ask, without asking."""
        judge = CachedJudge(self)
        try:
            with judge.cached_only():
                draft_notes(publisher.draft("curator", judge), run, notes, rules)
        except Unanswered as unanswered:
            self._expected += unanswered.questions

    def answer(self, questions: Sequence[Question]) -> Answers:
        cost = Answers([])
        if any(question not in self._answers for question in questions):
            wanted = dict.fromkeys([*questions, *self._expected])
            asked = [question for question in wanted if question not in self._answers]
            self.calls += 1
            cost = Answers(*self._judge.answer(asked))
            self.calls += max(cost.calls - 1, 0)
            self._answers.update(zip(asked, cost.probabilities, strict=True))
        return cost._replace(probabilities=[self._answers[question] for question in questions])
