"""Send changes to a protected `main` as requests, and take in what became of them.

A change is committed to the local `main` first, so it is safe and in use whatever happens here.
Each step saves the state before it acts, and can be done again after a crash.
"""

import hashlib
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Protocol, TypeVar

from hardwon.curation.draft import Draft
from hardwon.curation.merge import merge_note
from hardwon.curation.request_commit import write_push
from hardwon.curation.request_end import draft_end
from hardwon.curation.request_text import Description, describe
from hardwon.errors import Contended, HardwonError, Missing, RemoteError, warn
from hardwon.git.forge import Forge
from hardwon.guard.guard import Guard
from hardwon.notes.layout import INDEX
from hardwon.runs.branches import Branch
from hardwon.runs.context import Context
from hardwon.store.overlay import Replayed, changed_by, current_state, has_push, replay
from hardwon.store.remote import ORIGIN_MAIN, REQUESTS, Declined, Leases, Outrun, Remote
from hardwon.store.repository import Repository
from hardwon.store.requests import (
    PROTECTED,
    Commits,
    Push,
    Request,
    State,
    changing_state,
    is_protected,
    open_requests,
    read_state,
    state_file,
    store_says_so,
    turned_down,
)

# Runs that only counted, in one push. The rest go with the next.
_MAX_COUNTS = 500
_TRIES = 3
_CLOSED_KEPT = 20
_NEW, _WAITS = "new", "waits"

_Result = TypeVar("_Result")


class Publisher(Protocol):
    """What this module needs of `publish.Publisher`, which calls it."""

    context: Context
    repo: Repository
    guard: Guard
    remote: Remote | None
    unpushed: HardwonError | None
    caught_up: bool
    declined: bool

    def publish(self, build: Callable[[Draft], _Result], *, push: bool) -> _Result: ...
    def catch_up(self) -> None: ...
    def push(self) -> None: ...
    def check(self, sha: str) -> object: ...


def require_requests(draft: Draft) -> None:
    """Make the store say that it takes changes only through requests."""
    if draft.read(PROTECTED) is None:
        draft.files[PROTECTED] = b"While this file is here, changes to main go up as requests.\n"
        draft.subject = "requests: require them for every change"


def _theirs(repo: Repository) -> str:
    return repo.refs.read(ORIGIN_MAIN) or repo.head()


def _state(repo: Repository) -> State:
    return current_state(repo, repo.head(), _theirs(repo))


def _forge(publisher: Publisher) -> Forge:
    return Forge(publisher.repo.root, publisher.context.environ)


def deleted_branches(repo: Repository) -> list[str]:
    """List the requests of this clone whose branches the remote no longer has."""
    sent = [request for request in read_state(repo).requests if request.pushes[0].confirmed]
    there = repo.remote.request_refs() if sent and repo.remote else set()
    return [request.branch for request in sent if request.ref not in there]


def ask_host(publisher: Publisher) -> None:
    """Find the requests that ended and kept their branch, and those that were never opened."""
    repo, forge = publisher.repo, _forge(publisher)
    if publisher.unpushed or not forge.tools:
        return
    found = {each.branch: forge.find(each.branch) for each in read_state(repo).requests}
    if not found:
        return
    with changing_state(repo):
        state = read_state(repo)
        for request in (each for each in state.requests if each.branch in found):
            if known := found[request.branch]:
                request.url = known.url
            elif not request.url:
                request.described = 0
        state.save(repo)
    if ended := [branch for branch, known in found.items() if known and not known.is_open]:
        publisher.catch_up()  # A merge must be here before its request is taken as ended.
        if not publisher.unpushed:
            settle(publisher, ended)


def settle(publisher: Publisher, ended: Collection[str] = ()) -> None:
    """Forget the requests that were merged or have `ended`, and take out what was turned down."""
    repo = publisher.repo

    def is_over(request: Request) -> bool:
        merged = has_push(repo.objects, _theirs(repo), request.pushes[0])
        return request.ended or merged or request.branch in ended

    if not (any(map(is_over, read_state(repo).requests)) and is_protected(repo)):
        return
    with changing_state(repo):
        state = _state(repo)
        for request in (each for each in state.requests if not each.ended and is_over(each)):
            _mark_ended(repo, state, request)
        state.save(repo)
        over = [request for request in state.requests if request.ended]
        for request in publisher.publish(partial(draft_end, requests=over), push=False):
            state.closed = [*state.closed[1 - _CLOSED_KEPT :], request.url or request.branch]
            warn(turned_down(request.url or request.branch))
        state.requests = [request for request in state.requests if not request.ended]
        state.save(repo)


def _mark_ended(repo: Repository, state: State, request: Request) -> None:
    """Give back to `unsent` what nobody decided on: the counts, and a push that came too late."""
    landed = partial(has_push, repo.objects, _theirs(repo))
    merged, again = landed(request.pushes[0]), Commits()
    for push in (push for push in request.pushes if not landed(push)):
        if merged or request.purged or not push.confirmed:
            again |= push.commits
            push.commits = {}
        else:
            again |= {sha: k if k == "counts" else "closed" for sha, k in push.commits.items()}
    state.unsent, request.ended = again | state.unsent, True


def send(publisher: Publisher) -> None:
    """Put the unsent changes in requests, if `main` is protected or has just declined a push."""
    repo, declined = publisher.repo, publisher.unpushed
    if publisher.remote is None or repo.refs.read(ORIGIN_MAIN) is None:
        return
    if isinstance(declined, Declined) and not is_protected(repo):
        publisher.unpushed, publisher.caught_up, publisher.declined = None, True, True
        _send_with_retries(publisher)
        with changing_state(repo):
            # A remote that refuses branches too is not asking for a request.
            if not read_state(repo).requests and (
                publisher.unpushed or not declined.names_protection
            ):
                state_file(repo).unlink(missing_ok=True)
                publisher.unpushed = declined
    elif is_protected(repo):
        _send_with_retries(publisher)


def _send_with_retries(publisher: Publisher) -> None:
    repo = publisher.repo
    try:
        with changing_state(repo):
            (state := _state(repo)).save(repo)
        unfinished = any(
            each.described < len(each.pushes) or _is_behind(repo, each) for each in state.requests
        )
        for tried in range(_TRIES if unfinished or "change" in state.unsent.values() else 0):
            if tried or not publisher.caught_up:
                publisher.catch_up()
            if not publisher.unpushed and ORIGIN_MAIN in Leases(repo.private).read():
                publisher.push()  # Until the remote has taken a purge, a branch has no base there.
            if publisher.unpushed:
                return None
            with suppress(Outrun):
                with changing_state(repo):
                    _send(publisher, _state(repo))
                return settle(publisher)
            if tried == _TRIES - 1:
                raise Contended("The request's branch kept moving. Nothing is lost: try again.")
    except HardwonError as error:
        publisher.unpushed = error


def _send(publisher: Publisher, state: State) -> None:
    repo = publisher.repo
    for request in [each for each in state.requests if not each.pushes[-1].confirmed]:
        _confirm(repo, state, request)
    for request in [each for each in state.requests if _is_behind(repo, each)]:
        _rebase(publisher, request)
        state.save(repo)
    for branch, commits in _groups(repo, state).items():
        if branch != _WAITS and "change" in commits.values() and not publisher.unpushed:
            _push(publisher, state, branch, commits)
    for request in state.requests:
        if request.described < len(request.pushes) and not request.ended:
            _announce(publisher, request)
            request.described = len(request.pushes)
            state.save(repo)
            for each in (each for each in open_requests(repo) if each.branch == request.branch):
                warn(f"The remote's main is protected, so {each}")


def _confirm(repo: Repository, state: State, request: Request) -> None:
    """Find out whether a push that was cut short arrived. If not, its commits are unsent again."""
    assert repo.remote
    push, tip = request.pushes[-1], repo.remote.fetch_request(request.ref)
    if any(sha and has_push(repo.objects, sha, push) for sha in (tip, _theirs(repo))):
        push.confirmed = True
        state.save(repo)
    else:
        _withdraw(repo, state, request)


def _withdraw(repo: Repository, state: State, request: Request) -> None:
    state.unsent = request.pushes.pop().commits | state.unsent
    state.requests = [each for each in state.requests if each.pushes]
    state.save(repo)


def _groups(repo: Repository, state: State) -> dict[str, Commits]:
    """Sort the unsent commits by the branch that they go to.

    A commit joins the request that has changed one of its files. If several have, it waits.
    """

    def paths(commits: Commits) -> Iterator[str]:
        return (c.path for sha in commits for c in changed_by(repo.objects, sha, commits[sha]))

    purges, owners, groups = len(repo.purges.applied()), dict[str, str](), dict[str, Commits]()
    for request in (request for request in state.requests if not request.ended):
        owner = request.branch if request.purges == purges else _WAITS
        owners |= dict.fromkeys(paths(request.commits), owner)
    for sha, kind in state.unsent.items():
        if kind in ("change", "receipt"):
            own = list(paths({sha: kind}))
            found = {owners[path] for path in own if path in owners} or {_NEW}
            owner = _WAITS if len(found) > 1 else found.pop()
            owners |= dict.fromkeys(own, owner)
            groups.setdefault(owner, {})[sha] = kind
    return groups


def _push(publisher: Publisher, state: State, branch: str, changes: Commits) -> None:
    repo, remote = publisher.repo, publisher.remote
    assert remote
    request = next((each for each in state.requests if each.branch == branch), None)
    tip = _open_tip(publisher, state, request) if request else None
    replayed = replay(repo.objects, base := tip or _theirs(repo), changes)
    if replayed.clashes:
        publisher.publish(partial(_hold_lost_edits, replayed=replayed), push=False)
    if not replayed.files:  # Someone else has done the same, or has overtaken it.
        state.unsent |= dict.fromkeys(changes, "counts")
        return state.save(repo)
    counts = [sha for sha, kind in state.unsent.items() if kind in ("counts", "closed")]
    wanted = {*changes, *counts[:_MAX_COUNTS]}
    commits = {sha: kind for sha, kind in state.unsent.items() if sha in wanted}
    push = Push(hashlib.sha256(" ".join(commits).encode()).hexdigest()[:16], commits)
    position = len(request.pushes) if request else 0
    sha = write_push(repo, publisher.guard, base, replayed.files, push, position)
    publisher.check(sha)
    if publisher.unpushed:
        return None
    if request is None:
        name = (REQUESTS + push.id).removeprefix("refs/heads/")
        request = Request(name, int(time.time()), len(repo.purges.applied()))
        state.requests.append(request)
    request.pushes.append(push)
    state.unsent = {sha: kind for sha, kind in state.unsent.items() if sha not in wanted}
    state.save(repo)
    try:
        # Only a request's diff shows a person what would be overwritten.
        if tip or replayed.overwrites or not _went_to_main(publisher, sha):
            remote.push_request(request.ref, tip, sha)
        else:
            request.described = 1
    except RemoteError:
        with suppress(RemoteError):
            _confirm(repo, state, request)
        raise
    push.confirmed, request.tip = True, sha if tip in (None, request.tip) else ""
    if INDEX in replayed.files and request.index is None:
        request.index = _index_in(repo, base)
    return state.save(repo)


def _index_in(repo: Repository, sha: str) -> str:
    entry = repo.objects.files(sha).entry(INDEX)
    return entry.blob if entry else ""


def _is_behind(repo: Repository, request: Request) -> bool:
    """Whether both the request and `main` have changed prose in the index, and so may conflict."""
    return not request.ended and request.index not in (None, _index_in(repo, _theirs(repo)))


def _rebase(publisher: Publisher, request: Request) -> None:
    """Write a request again on `main`, unless a reviewer has committed to it."""
    repo, sha = publisher.repo, _theirs(publisher.repo)
    assert publisher.remote
    index, clashes = _index_in(repo, sha), not request.tip
    for position, push in enumerate(request.pushes):
        replayed = replay(repo.objects, sha, push.commits)
        if clashes := clashes or bool(replayed.clashes) or "change" not in push.commits.values():
            break
        sha = write_push(repo, publisher.guard, sha, replayed.files, push, position)
    if not clashes:
        publisher.check(sha)
        if publisher.unpushed:
            return
        with suppress(Outrun):
            publisher.remote.push_request(request.ref, request.tip, sha)
            request.tip = sha
    request.index = index


def _open_tip(publisher: Publisher, state: State, request: Request) -> str:
    """Return the tip of a request's branch. Raise `Outrun` if the request has ended meanwhile."""
    assert publisher.remote
    found = _forge(publisher).find(request.branch) if request.url else None
    if found and not found.is_open:
        publisher.remote.fetch_main()
        _mark_ended(publisher.repo, state, request)
        state.save(publisher.repo)
    elif tip := publisher.remote.fetch_request(request.ref):
        return tip
    raise Outrun("The request has ended.")


def _went_to_main(publisher: Publisher, sha: str) -> bool:
    """Try `main` itself, unless the store forbids that: the remote's rules may have changed."""
    assert publisher.remote
    if not (publisher.declined or store_says_so(publisher.repo)):
        with suppress(Declined):
            publisher.remote.push_main(sha)
            return True
    return False


def _hold_lost_edits(draft: Draft, replayed: Replayed) -> None:
    for (path, old, ours), theirs in replayed.clashes:
        merge_note(draft, path, old, ours, theirs)


def _announce(publisher: Publisher, request: Request) -> None:
    """Open the request on the git host, or comment on what it has gained."""
    repo, forge = publisher.repo, _forge(publisher)
    try:
        if request.url:
            late = request.pushes[request.described :]
            commits = {sha: kind for push in late for sha, kind in push.commits.items()}
            forge.comment(request.branch, describe(repo, publisher.guard, commits).body)
        elif forge.tools:
            text = describe(repo, publisher.guard, request.commits)
            request.url = forge.create(request.branch, *text)
    except RemoteError as error:
        # It may be open already: by hand, or by a process that died before it could note that.
        if not request.url and (found := forge.find(request.branch)):
            request.url = found.url
        else:
            why = publisher.guard.scrub(str(error))
            warn(f"The branch is pushed, but the git host was not told. {why}")


def comment(publisher: Publisher, number: int, body: str) -> None:
    _forge(publisher).comment(str(number), publisher.guard.scrub(body), replace=True)


def description_of(publisher: Publisher, branch: str) -> Description:
    for request in _state(publisher.repo).requests:
        if request.branch == branch:
            return describe(publisher.repo, publisher.guard, request.commits)
    raise Missing("No request of this clone has that branch. Run 'hardwon requests' to list them.")


def sent_runs(repo: Repository, curated: Sequence[Branch]) -> list[str]:
    """Return those of these runs that the remote has a record of. Others need their branch."""
    unsent = _state(repo).unsent if curated and is_protected(repo) else {}
    names = ((b.run, b.name(repo), b.alias(repo)) for b in curated)
    return [n[0] for n in names if not any(repo.view().curated_in(x) in unsent for x in n[1:])]


def unsent_commit(repo: Repository) -> str:
    """Return a commit on the remote's `main` with all the unsent changes, to look at."""
    files = replay(repo.objects, theirs := _theirs(repo), _state(repo).unsent).files
    with repo.writing():
        return repo.objects.write([theirs], files, "Unsent changes\n") if files else theirs
