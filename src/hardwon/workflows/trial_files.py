"""Read and write a workflow's trial.json and a run's uses, and choose the workflows to offer.

Seeding and hooks use this, so nothing here imports document validation.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from hardwon.errors import FormatError, warn
from hardwon.notes.layout import CAPS, SKILLS_DIR, WORKFLOWS_DIR, is_run_id, is_skill_name
from hardwon.workflows.canonical import (
    ABSENT,
    compact,
    is_digest,
    is_number,
    is_stamp,
    js_length,
    loads,
    member,
    pointer_steps,
    pretty,
    same,
)

MAX_CHECKS = 16
MAX_PRINTED = 1536
MAX_POINTER = 256
MAX_VALUE = 512
MAX_CHOICES = 32
OPS = ("eq", "in", "exists", "gte", "lte")

MAX_REVISIONS = 32
MAX_REVISIONS_BESIDE_REFUSED = 5
MAX_SUPERSEDED = 3
MAX_REFUSED = 128
MAX_USES = 30
MAX_RUN_USES = 32
MAX_DESCRIPTION = 1024
# More than we ever write, since a person's editor may indent the file differently.
MAX_READ_BYTES = 8 * CAPS.file

LIVE = ("trial", "active")
STATUSES = (*LIVE, "superseded", "retired", "demoted")
# From best to worst. `frozen` means that the workflow finished the job unaided.
OUTCOMES = ("frozen", "escalated", "failed")


class Check(NamedTuple):
    """One check of a workflow's `when`: a test of the input's value at a JSON pointer."""

    pointer: str
    op: str
    value: Any = None

    def to_json(self) -> dict[str, Any]:
        return {"pointer": self.pointer, "op": self.op} if self.op == "exists" else self._asdict()

    def holds(self, input: object) -> bool:
        found = input
        for step in pointer_steps(self.pointer):
            if (found := member(found, step)) is ABSENT:
                return False
        if self.op == "exists":
            return True
        if self.op in ("gte", "lte"):
            return is_number(found) and bool(
                found >= self.value if self.op == "gte" else found <= self.value
            )
        return any(same(one, found) for one in (self.value if self.op == "in" else [self.value]))


def checks_hold(checks: Iterable[Check], input: object) -> bool:
    return all(check.holds(input) for check in checks)


def parse_checks(items: object) -> tuple[Check, ...]:
    """Read a list of checks, each a `Check` or its JSON. Raises `FormatError` past a limit."""
    if not isinstance(items, list | tuple) or len(items) > MAX_CHECKS:
        raise FormatError(f"'when' must be a list of at most {MAX_CHECKS} checks.")
    checks = tuple(_check(item.to_json() if isinstance(item, Check) else item) for item in items)
    if checks and js_length(pretty([check.to_json() for check in checks])) - 1 > MAX_PRINTED:
        raise FormatError(f"'when' must print in {MAX_PRINTED:,} characters. Use fewer checks.")
    return checks


def is_portable(value: object, depth: int = 0) -> bool:
    """Whether pi-agent-learn reads a check's value: at most 8 deep, and 64 items in a list."""
    if depth > 8 or (isinstance(value, list) and len(value) > 64):
        return False
    below = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return all(is_portable(child, depth + 1) for child in below)


def _check(item: object) -> Check:
    if not isinstance(item, Mapping) or item.get("op") not in OPS:
        raise FormatError(f"A check's 'op' must be one of {', '.join(OPS)}.")
    op, pointer = item["op"], item.get("pointer")
    if item.keys() != {"pointer", "op"} | (set() if op == "exists" else {"value"}):
        raise FormatError("A check must have 'pointer', 'op' and, unless it is 'exists', 'value'.")
    if (
        not isinstance(pointer, str)
        or js_length(pointer) > MAX_POINTER
        or re.search("^[^/]|~(?![01])", pointer)
    ):
        raise FormatError(f"A check's pointer must be like /a/b, in {MAX_POINTER} characters.")
    printed = compact(item.get("value"))
    if js_length(printed) > MAX_VALUE:
        raise FormatError(f"A check's value must print in {MAX_VALUE} characters.")
    value = loads(printed)
    if op in ("gte", "lte") and not is_number(value):
        raise FormatError("The value of a 'gte' or 'lte' check must be a number.")
    if op == "in" and not (isinstance(value, list) and 0 < len(value) <= MAX_CHOICES):
        raise FormatError(f"The value of an 'in' check must be a list of 1 to {MAX_CHOICES}.")
    return Check(pointer, op, value)


class Revision(NamedTuple):
    """One digest's status. `run` wrote it, and only the uses from index `after` on count.

    Only a superseded revision has `when` and `description`, which return if it is restored.
    """

    sha256: str
    status: str
    since: str
    run: str
    after: int
    when: tuple[Check, ...] | None = None
    description: str | None = None


class KeptUse(NamedTuple):
    """One run's outcome with one revision, as trial.json stores it."""

    run: str
    sha256: str
    outcome: str
    at: str


class Use(NamedTuple):
    """One use of a workflow, as its run reports it."""

    name: str
    sha256: str
    outcome: str
    at: str


class RunUses(NamedTuple):
    run: str
    uses: tuple[Use, ...]


class Trial(NamedTuple):
    """A workflow name's revisions, oldest first, and their uses in the order of curation."""

    name: str
    when: tuple[Check, ...] = ()
    revisions: tuple[Revision, ...] = ()
    uses: tuple[KeptUse, ...] = ()
    refused: tuple[str, ...] = ()

    @property
    def live(self) -> Revision | None:
        return next((each for each in self.revisions if each.status in LIVE), None)

    @property
    def status(self) -> str:
        return live.status if (live := self.live) else "demoted"

    @property
    def superseded(self) -> list[Revision]:
        """The revisions that can be restored, newest first."""
        return [each for each in reversed(self.revisions) if each.status == "superseded"]

    @property
    def last_demoted(self) -> Revision | None:
        demoted = [each for each in reversed(self.revisions) if each.status == "demoted"]
        return max(demoted, key=lambda each: each.since, default=None)

    def revision(self, sha256: str) -> Revision | None:
        return next((each for each in self.revisions if each.sha256 == sha256), None)


def is_description(text: object) -> bool:
    return isinstance(text, str) and bool(text.strip()) and js_length(text) <= MAX_DESCRIPTION


def read_trial(files: Mapping[str, bytes], name: str) -> Trial | None:
    """Return a name's trial at a commit, or None if it has none. Raises `FormatError`."""
    data = files.get(trial_path(name)) if is_skill_name(name) else None
    return None if data is None else parse_trial(data, name)


@lru_cache(maxsize=64)  # One job reads a name's trial at each of its steps.
def parse_trial(data: bytes, name: str | None = None) -> Trial:
    """Read a trial.json, which must be that of `name` if one is given."""
    try:
        fields = _fields(_json(data), "name status when revisions uses", "refused")
        _require(is_skill_name(fields["name"]), "'name' must be a skill name.")
        _require(name in (None, fields["name"]), "'name' must be the name of its folder.")
        trial = Trial(
            fields["name"],
            parse_checks(fields["when"]),
            _items(fields, "revisions", MAX_REVISIONS, _revision),
            _items(fields, "uses", MAX_USES, lambda item: KeptUse(**_use(item, "run"))),
            _items(fields, "refused", MAX_REFUSED, _digest),
        )
        _check_consistency(trial)
        _require(
            fields["status"] == trial.status, "'status' must be the live revision's, or demoted."
        )
    except FormatError as error:
        where = trial_path(name) if name and is_skill_name(name) else "trial.json"
        raise FormatError(f"{where} must be corrected or reverted. {error}") from None
    return trial


def render_trial(trial: Trial) -> bytes:
    fields = {
        "name": trial.name,
        "status": trial.status,
        "when": [check.to_json() for check in trial.when],
        "revisions": [_revision_json(revision) for revision in trial.revisions],
        "uses": [use._asdict() for use in trial.uses],
    }
    return pretty(fields | ({"refused": trial.refused} if trial.refused else {})).encode()


def parse_uses(data: bytes, run: str | None = None) -> RunUses:
    """Read a uses/<run>.json, which must be that of `run` if one is given."""
    try:
        fields = _fields(_json(data), "version run uses")
        _require(type(fields["version"]) is int and fields["version"] == 1, "'version' must be 1.")
        _require(is_run_id(fields["run"]), "'run' must be a run id.")
        _require(run in (None, fields["run"]), "'run' must be the run that the file is named for.")
        uses = _items(fields, "uses", MAX_RUN_USES, lambda item: Use(**_use(item, "name")))
    except FormatError as error:
        raise FormatError(f"The run's workflow uses are not valid. {error}") from None
    return RunUses(fields["run"], uses)


def render_uses(run: str, uses: Iterable[Use]) -> bytes:
    """Write a run's uses. Raises `FormatError` rather than write what could not be read."""
    data = pretty({"version": 1, "run": run, "uses": [use._asdict() for use in uses]}).encode()
    parse_uses(data)
    return data


def _require(holds: object, message: str) -> None:
    if not holds:
        raise FormatError(message)


def _json(data: bytes) -> Any:
    _require(len(data) <= MAX_READ_BYTES, f"It must be under {MAX_READ_BYTES:,} bytes.")
    return loads(data)


def _fields(value: object, required: str, optional: str = "") -> dict[str, Any]:
    keys = required.split()
    if isinstance(value, dict) and value.keys() - optional.split() == set(keys):
        return value
    raise FormatError(f"An object must have the keys {', '.join(keys)}, and no unknown one.")


def _items(
    fields: dict[str, Any], key: str, most: int, read: Callable[[Any], Any]
) -> tuple[Any, ...]:
    items = fields.get(key, [])
    _require(isinstance(items, list) and len(items) <= most, f"'{key}' must list at most {most}.")
    return tuple(map(read, items))


def _digest(value: Any) -> Any:
    _require(is_digest(value), "A digest must be 64 lowercase hex digits.")
    return value


def _use(item: object, owner: str) -> dict[str, Any]:
    fields = _fields(item, f"{owner} sha256 outcome at")
    _digest(fields["sha256"])
    is_owner = is_run_id if owner == "run" else is_skill_name
    _require(is_owner(fields[owner]), f"A use's '{owner}' is not well formed.")
    _require(fields["outcome"] in OUTCOMES, "A use's outcome must be frozen, escalated or failed.")
    _require(is_stamp(fields["at"]), "A use's 'at' must be like 2026-01-02T03:04:05.678Z.")
    return fields


def _revision(item: object) -> Revision:
    fields = _fields(item, "sha256 status since run after", "when description")
    _digest(fields["sha256"])
    _require(fields["status"] in STATUSES, f"A revision's status is one of {', '.join(STATUSES)}.")
    _require(is_stamp(fields["since"]), "'since' must be like 2026-01-02T03:04:05.678Z.")
    _require(is_run_id(fields["run"]), "A revision's 'run' must be a run id.")
    _require(type(fields["after"]) is int, "'after' must be a whole number.")
    _require(
        fields["status"] == "superseded" or fields.keys().isdisjoint(("when", "description")),
        "Only a superseded revision may have 'when' or 'description'.",
    )
    if "description" in fields:
        _require(is_description(fields["description"]), "A description is 1 to 1,024 characters.")
    if "when" in fields:
        fields["when"] = parse_checks(fields["when"])
    return Revision(**fields)


def _revision_json(revision: Revision) -> dict[str, Any]:
    fields = {key: value for key, value in revision._asdict().items() if value is not None}
    if revision.when is not None:
        fields["when"] = [check.to_json() for check in revision.when]
    return fields


def _check_consistency(trial: Trial) -> None:
    revisions = trial.revisions
    digests = [each.sha256 for each in revisions] + list(trial.refused)
    known = set(digests)
    _require(revisions, "It must list a revision.")
    _require(
        len(known) == len(digests), "A digest may appear only once in 'revisions' and 'refused'."
    )
    _require(sum(each.status in LIVE for each in revisions) <= 1, "Only one revision may be live.")
    _require(len(trial.superseded) <= MAX_SUPERSEDED, f"At most {MAX_SUPERSEDED} are superseded.")
    _require(
        not trial.refused or len(revisions) <= MAX_REVISIONS_BESIDE_REFUSED,
        f"Beside 'refused' it may list {MAX_REVISIONS_BESIDE_REFUSED} revisions.",
    )
    _require(all(use.sha256 in known for use in trial.uses), "Each use must name a listed digest.")
    _require(
        all(0 <= each.after <= len(trial.uses) for each in revisions),
        "'after' must be from 0 to the number of uses.",
    )


def record_path(name: str, digest: str | None, root: str = WORKFLOWS_DIR) -> str:
    """Return the path of a revision's record or, without a digest, of the name's `latest`."""
    return f"{root}/{name}/" + ("latest" if digest is None else f"{digest}.json")


def skill_path(name: str) -> str:
    return f"{SKILLS_DIR}/{name}/SKILL.md"


def trial_path(name: str) -> str:
    return f"{SKILLS_DIR}/{name}/trial.json"


MAX_OFFERS = 8


class Offer(NamedTuple):
    """A name's live revision. `status` is trial or active."""

    name: str
    status: str
    sha256: str


def workflows_to_try(
    files: Mapping[str, bytes], names: Iterable[str], input: object = None
) -> list[Offer]:
    """Return those of `names` that suit an input: the active first, then by name.

    With no input, no check can be said to fail, and the agent decides from the description.
    """
    offers = filter(None, (_offer(files, name, input) for name in set(names)))
    return sorted(offers, key=lambda offer: (offer.status != "active", offer.name))[:MAX_OFFERS]


def _offer(files: Mapping[str, bytes], name: str, input: object) -> Offer | None:
    try:
        trial = read_trial(files, name)
    except FormatError as error:
        warn(f"A workflow is not offered. {error}")
        return None
    if trial is None or (live := trial.live) is None:
        return None
    if input is not None and not checks_hold(trial.when, input):
        return None
    if any(files.get(path) is None for path in (skill_path(name), record_path(name, live.sha256))):
        return None
    return Offer(name, live.status, live.sha256)
