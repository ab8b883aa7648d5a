"""Carry out a purge, here and on the remote."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import reduce

from hardwon.curation.publish import Publisher, fetch_proposals, finish_sharing
from hardwon.errors import Contended, HardwonError, Invalid, StoreError, Unreachable
from hardwon.git.refs import MAIN
from hardwon.purge.plan import PurgePlan, Skipped, Survey, Target, publisher_at, require_committed
from hardwon.purge.requests import mark_purged, names_another, requests_holding
from hardwon.store.erasure.records import PurgeRecord
from hardwon.store.erasure.rewrite import Rewriter
from hardwon.store.purges import announce, plan_moves, require_rewritable, switch
from hardwon.store.remote import name_on_remote
from hardwon.store.repository import Repository
from hardwon.store.requests import is_protected
from hardwon.store.writer import Move, Writer


@dataclass(frozen=True)
class Purged:
    """The result of a purge."""

    sha: str
    """Where `main` is now."""
    commits: int
    """How many commits got a new id. The old ids still resolve."""
    remote: str
    """`none`, `clean` (it never had the text), `rewritten`, or `pending` (it may still have it)."""
    unpushed: str | None
    """Why the remote has not got the new `main`."""
    uncleaned: list[str]
    """Folders that could not be written to."""
    next_steps: list[str]
    """What only a person can do, as sentences."""
    requests: list[str] = field(default_factory=list)
    """The pull or merge requests that still hold the text."""

    @property
    def ok(self) -> bool:
        return self.remote != "pending" and not self.uncleaned and not self.requests


def purge(publisher: Publisher, plan: PurgePlan) -> Purged:
    if plan.target.root != publisher.repo.root:
        raise Invalid("That plan was made for another store. Plan the purge on this one.")
    others = [_purge_further(publisher, each) for each in plan.target.layers]
    others += map(_left_in, plan.target.skipped)
    try:
        done = _purge(publisher, plan)
    except (HardwonError, OSError) as error:
        if all(each.ok and not each.commits for each in others):
            raise
        done = replace(_refused(plan.target, error), sha=publisher.repo.head())
    return reduce(_combined, others, done)


def _purge_further(publisher: Publisher, plan: PurgePlan) -> Purged:
    """Purge another of the project's stores. If that refuses, the rest must still be purged."""
    try:
        # The whole plan names what quotes the text.
        done = _purge(publisher_at(publisher, plan.target.root), replace(plan, quoting=[]))
    except (HardwonError, OSError) as error:
        return _refused(plan.target, error)
    # The last step is the same for any store.
    return replace(done, next_steps=_for_store(plan.target.store, *done.next_steps[:-1]))


def _refused(target: Target, error: Exception) -> Purged:
    why = target.erased(str(error))
    step = f"It still has the text. {why} Then purge it there, with --store or --personal."
    return Purged("", 0, "pending", why, [], _for_store(target.store, step))


def _left_in(skipped: Skipped) -> Purged:
    """Report on a store that had nothing to rewrite."""
    name, requests, why = skipped
    if not (requests or why):
        return Purged("", 0, "clean", None, [], [])
    away = f"Its remote was not searched. {why} Once it answers, purge it there with --store."
    step = away if why else _closing(requests)
    return Purged("", 0, "pending", why, [], _for_store(name, step), requests)


def _for_store(name: str, *steps: str) -> list[str]:
    return [f"For the {name} store: {step}" for step in steps]


def _closing(requests: Sequence[str]) -> str:
    return (
        f"These still hold the text: {'; '.join(requests)}. Close each unmerged, delete its "
        "branch and clear its description. Ask the host's support to remove its commits."
    )


def _combined(done: Purged, also: Purged) -> Purged:
    worst = also if also.remote == "pending" and done.remote != "pending" else done
    return replace(
        done,
        remote=worst.remote,
        unpushed=worst.unpushed,
        uncleaned=list(dict.fromkeys([*done.uncleaned, *also.uncleaned])),
        requests=[*done.requests, *also.requests],
        next_steps=[*also.next_steps, *done.next_steps],
    )


def _purge(publisher: Publisher, plan: PurgePlan) -> Purged:
    repo, target = publisher.repo, plan.target
    fetch_proposals(publisher)
    publisher.catch_up()
    if publisher.unpushed and not isinstance(publisher.unpushed, Unreachable):
        raise publisher.unpushed
    with _rewritten(repo, target) as (writer, survey, rewriter):
        requests, unsearched = [], bool(publisher.unpushed) and is_protected(repo)
        try:
            if not publisher.unpushed:
                requests = requests_holding(repo, survey.eraser, rewriter.commits)
        except Unreachable:
            unsearched = is_protected(repo)
        moves = plan_moves(survey.refs, rewriter)
        # A remote that gives no answer may have got the text from another clone by now.
        on_remote = bool(publisher.unpushed) or any(name_on_remote(move.ref) for move in moves)
        record = PurgeRecord.create(survey.eraser.dump(), rewriter.commits)
        head = rewriter.new_id(survey.refs[MAIN])
        # Marks and old commit ids let someone test a guess, so a remote that never had the text
        # is told nothing. A store with no remote may have been cloned all the same.
        may_be_cloned = publisher.remote is None and head != survey.refs[MAIN]
        if (has_others := names_another(repo, requests)) or on_remote or may_be_cloned:
            head = announce(repo, head, record.name, survey.refs, rewriter)
        main = Move(MAIN, survey.refs[MAIN], head)
        failed = switch(repo, writer, main, moves, [record], target.folders)
    publisher.context.searcher.forget()
    if requests:
        mark_purged(repo, requests)
    try:
        publisher.push()
        finish_sharing(publisher)
    except Contended as error:
        publisher.unpushed = error
    if on_remote:
        state = "pending" if publisher.unpushed else "rewritten"
    else:
        state = "clean" if publisher.remote else "none"
    unpushed = str(publisher.unpushed) if publisher.unpushed else None
    uncleaned = [survey.eraser.text(str(folder)) for folder in failed]
    steps = list(_next_steps(plan, state, unpushed, uncleaned))
    if unsearched:
        steps.insert(0, "The remote's requests were not searched. Look for the text in them.")
    if requests:
        state = "pending"
        steps.insert(0, _closing(requests))
    if has_others:
        steps.insert(
            0,
            "First get this purge onto the remote's main, by its request if it has one. Other "
            "clones then lose the text, and propose the rest of a closed request again.",
        )
    return Purged(repo.head(), len(rewriter.commits), state, unpushed, uncleaned, steps, requests)


@contextmanager
def _rewritten(repo: Repository, target: Target) -> Iterator[tuple[Writer, Survey, Rewriter]]:
    """Rewrite all history, and hold the store's lock. Most is done before the lock is taken."""
    with repo.writing():
        purges = [record.name for record in repo.purges.applied()]
    early = None
    # Another purge may delete objects from under this one. Any other error recurs below.
    with suppress(StoreError):
        survey = target.survey(repo)
        rewriter = Rewriter(repo.objects, survey.eraser)
        rewriter.replay(survey.steps)
        early = rewriter
    with repo.writing() as writer:
        require_rewritable(repo)
        survey = target.survey(repo)
        require_committed(repo, survey.eraser)
        swept = [record.name for record in repo.purges.applied()] != purges
        # A commit that came meanwhile may show more that has to go from the older ones.
        if early and not swept and early.eraser.own.dump() == survey.eraser.own.dump():
            rewriter = early
        else:
            rewriter = Rewriter(repo.objects, survey.eraser)
        rewriter.replay(survey.steps)
        yield writer, survey, rewriter


def _next_steps(
    plan: PurgePlan, remote: str, unpushed: str | None, uncleaned: Sequence[str]
) -> Iterator[str]:
    if remote == "pending":
        yield (
            f"The remote may still have the text. {unpushed} "
            "Once it can be reached and allows a force push to main, run 'hardwon sync'."
        )
    elif unpushed:
        yield f"The remote never had the text on main, and has not got the new main. {unpushed}"
    if remote in ("pending", "rewritten"):
        yield (
            "The remote keeps old commits until it collects garbage. On your own server, run "
            "'git reflog expire --expire=now --all && git gc --prune=now' there. On a hosted one, "
            "ask its support. Its tags, other branches, forks and pull requests are not rewritten."
        )
        yield (
            "Run 'hardwon sync' in every other clone. Workers follow by themselves. "
            "Delete any clone that is used with plain git alone."
        )
    for folder in uncleaned:
        yield f"Delete {folder}, which could not be cleaned."
    for path in plan.quoting:
        yield f"{path} has, or once had, a part of the text. If that must go, purge it too."
    for name in plan.workflows:
        yield f"The workflow {name} held the text. Run 'hardwon workflows demote {name}'."
    yield (
        "If it was a credential, replace it. Exports, backups, transcripts and the prompts of "
        "agents that are running now are out of reach."
    )
