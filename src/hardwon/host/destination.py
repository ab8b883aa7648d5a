"""Record which provider and account each run used, so that it is judged there and nowhere else."""

import hashlib
import json
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from hardwon.api import Store
from hardwon.files import write_file
from hardwon.harnesses.registry import get_profile, profiles
from hardwon.harnesses.route import Route
from hardwon.harnesses.values import Env, matching
from hardwon.judges.harness_judge import NotAsked
from hardwon.judges.questions import Answers, Question
from hardwon.runs.folder import ABANDONED_AFTER, started_runs
from hardwon.runs.layers import run_id_in

ELSEWHERE = (
    "Its conversation is not known to have used this provider and account. "
    "Start one that does as it did, or run 'hardwon curate --judge JUDGE'."
)


class Origin(NamedTuple):
    """Where a run's conversation went. It holds digests, so no setting or key is stored."""

    harness: str
    destination: str
    surroundings: str

    @classmethod
    def of(cls, route: Route, env: Env) -> "Origin":
        return cls(route.harness, destination(route, env), surroundings(env))


def destination(route: Route, env: Env) -> str:
    """Return a digest of a route's provider and account. No key can be recovered from it."""
    env = {name: value for name, value in env.items() if name not in route.unused}
    return _digest([route.harness, route.obstacle, get_profile(route.harness).account(route, env)])


def surroundings(env: Env) -> str:
    """Return a digest of the variables that would send a judge of the person's choice elsewhere."""
    names = [name for each in profiles() for name in (each.home_variable, *each.address_variables)]
    return _digest(matching(env, "|".join([".*_BASE_URL", *names])))


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]


class Absent:
    """Stands in for a judge who may not be asked. A run that needs none is still curated."""

    name = "absent"
    stable = False
    sees_prompts = True  # So that a run with a person's request waits for its own judge.

    def __init__(self, why: str) -> None:
        self._why = why

    def answer(self, questions: Sequence[Question]) -> Answers:
        raise NotAsked(self._why)


def keep_origin(stores: Sequence[Store], run: str, origin: Origin) -> None:
    """Record a run's origin in each of its stores. The project's comes first."""
    for each in stores:
        id = run_id_in(each.repo, stores[0].repo, run)
        if origin_of(each, id) != origin:
            _folder(each).mkdir(mode=0o700, exist_ok=True)
            write_file(_folder(each) / f"{id}.json", json.dumps(origin).encode(), mode=0o600)


def origin_of(store: Store, run: str) -> Origin | None:
    with suppress(FileNotFoundError, ValueError, TypeError):
        return Origin(*json.loads((_folder(store) / f"{run}.json").read_bytes()))
    return None


def forget_origins(store: Store, pending: Collection[str]) -> None:
    """Delete the records of runs that are over."""
    wanted = {*pending, *started_runs(store.repo)}
    for path in _folder(store).glob("*.json"):
        with suppress(FileNotFoundError):
            if path.stem not in wanted and time.time() - path.stat().st_mtime > ABANDONED_AFTER:
                path.unlink()


def _folder(store: Store) -> Path:
    return store.repo.private / "origins"
