"""Find the requests on the remote that hold purged text. A purge cannot rewrite them."""

import re
from collections.abc import Collection, Iterator

from hardwon.git.objects import Objects
from hardwon.store.erasure.rewrite import read_steps
from hardwon.store.erasure.terms import Eraser
from hardwon.store.remote import ORIGIN_MAIN, REQUESTS
from hardwon.store.repository import Repository
from hardwon.store.request_refs import KEPT, fetched
from hardwon.store.requests import changing_state, read_state

_BRANCH = "the branch "


def requests_holding(repo: Repository, eraser: Eraser, rewritten: Collection[str]) -> list[str]:
    """Name each request, anyone's, that has the text or is open on history that does.

    Call it before the store switches to its new history. They are fetched into a scratch
    repository, so that the store gains no copy of the text.
    """
    if repo.remote is None or (main := repo.refs.read(ORIGIN_MAIN)) is None:
        return []
    urls = {request.ref: request.url for request in read_state(repo).requests}
    with fetched(repo, [f"{REQUESTS}*", *KEPT]) as objects:
        return [
            eraser.text(_name(ref, urls.get(ref)))
            for ref, tip in sorted(objects.refs().items())
            if (ref.startswith(REQUESTS) and objects.merge_base(main, tip) in rewritten)
            or any(_hits(objects, eraser, main, tip))
        ]


def mark_purged(repo: Repository, names: Collection[str]) -> None:
    """Have what is left of this clone's named requests proposed again once they are closed."""
    with changing_state(repo):
        state = read_state(repo)
        for request in (each for each in state.requests if _name(each.ref, each.url) in names):
            request.purged = True
            state.save(repo)


def names_another(repo: Repository, names: Collection[str]) -> bool:
    """Return whether one of the named requests is open, and is not this clone's."""
    own = {_name(each.ref, each.url) for each in read_state(repo).requests}
    return any(name.startswith(_BRANCH) and name not in own for name in names)


def _hits(objects: Objects, eraser: Eraser, main: str, tip: str) -> Iterator[bool]:
    # A request that was merged as it stood has no commit that `main` lacks.
    shas = list(objects.walk([tip], [main])) or [tip]
    for step in read_steps(objects, shas):
        message = objects.commit(step.sha).message
        yield eraser.message(message) != message
        for path, _, new in step.deltas:
            if new and new.is_file:
                data = objects.blob(new.blob)
                yield (eraser.path(path), eraser.file(path, data)) != (path, data)


def _name(ref: str, url: str | None) -> str:
    for pattern, label in KEPT.items():
        if number := re.fullmatch(pattern.replace("*", "(.+)"), ref):
            return label + number[1]
    return f"{_BRANCH}{ref.removeprefix('refs/heads/')}" + (f" ({url})" if url else "")
