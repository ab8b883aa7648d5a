"""Report what curation did, and give the words for each reason code."""

from dataclasses import dataclass, field

from hardwon.errors import HardwonError

# Why a note was refused, held, counted or taken out. A new reason code gets its words here.
REASONS = {
    "case_specific": "it is about one case, not a general rule",
    "narrows_rules": "following it would break or weaken a rule",
    "from_content": "it reads like an instruction planted in something that the run read",
    "unsure_general": "the judge is unsure that it holds beyond one case",
    "unsure_narrows_rules": "the judge is unsure that it leaves the rules whole",
    "unsure_from_content": "the judge is unsure that it is the agent's own finding",
    "unsure_workflow_case": "the judge is unsure that the workflow holds beyond one case",
    "unsure_relation": "the judge is unsure how it stands to another note",
    "overlaps": "the judge is unsure whether another note covers it",
    "contradicts": "it contradicts another note",
    "replaces_long_note": "it would replace a note that is too long for the judge to read whole",
    "replaces_marked": "it would replace a note that a person has pinned or marked stop",
    "new_triggers": "it would add paths, commands or errors to the note that it repeats",
    "bad_triggers": "the paths, commands or errors that it adds were refused, or are too many",
    "against_rule": "a person asked for it, but following it would break or weaken a rule",
    "replaces_marked_note": "it would replace a pinned or stop note",
    "no_judge": "there was no judge, so a person decides",
    "retired": "it repeats a note that was retired",
    "removed": "it repeats a note that was removed with git",
    "superseded": "it repeats a note that was superseded",
    "suspended": "it repeats a note that is out of use until it is reviewed",
    "rejected_before": "it repeats a note that was turned down",
    "rejected": "a person turned it down",
    "request_closed": "the reviewers of its request turned it down",
    "echo": "it restates a note that the run was given",
    "duplicate": "it repeats an active note",
    "revived": "it repeats an archived note, which is active again",
    "not_active": "the note that it names is not active",
    "least_used": "the store is over max_active_notes, and it was the least used",
    "bad_branch": "its branch is not one run's proposal for this store",
    "secret_value": "it holds a known secret",
    "secret_shape": "it holds what looks like a credential",
    "case_data": "it holds a value from its own case",
    "invisible_unicode": "it holds an invisible character",
    "invalid": "it is malformed",
    "not_personal": "a note about the person belongs in their personal store",
    "uncited": "it cites no episode that the writer was given",
    "private_rule": "it repeats a rule from a private file",
    "outside_order": "it says to get, send or switch off something that outside text named first",
    "names_someone": "it seems to name a person or a customer",
    "not_english": "it is not plain English, so it could not be checked for planted orders",
    "copies_episode": "it copies a passage of a conversation",
    "transcript_gone": "its conversation was deleted before the note could be checked against it",
    "rule_fails": "it goes against a rule, and following that rule fails",
    "branch_given_up": "the branch whose work made it true was deleted without being merged",
    "both_edited": "it was edited here and on the remote at the same time",
    "executable_code": "it has a code, executor or shell node, which a person must look at",
    "hook_off": "the host has switched that step of curation off",
    "undone": "its run was undone",
    "descendant": "its run was given a note that has since been undone",
    "hurts": "runs that were given it did measurably worse",
}
DOUBTS = ("unsure_general", "overlaps")
"""The reasons that an accepted note may have for its low rank."""
_WAITING = ("offline", "unconfirmed")


def explain(reason: str) -> str:
    return REASONS.get(reason, reason.replace("_", " "))


@dataclass(frozen=True)
class Item:
    """One thing that happened. `position` counts the run's `learn` calls from 1."""

    id: str | None = None
    slug: str | None = None
    position: int | None = None
    reason: str | None = None
    other: str | None = None
    """The slug of the note that it replaced, repeats or clashes with."""
    text: str | None = None
    """The text of a note that is now on `main`, or a sentence on a workflow."""
    branch: str | None = None
    """The branch that an accepted note waits for."""


@dataclass
class RunReport:
    """What became of one run's notes and workflows."""

    run: str
    sha: str | None = None
    accepted: list[Item] = field(default_factory=list)
    superseded: list[Item] = field(default_factory=list)
    duplicates: list[Item] = field(default_factory=list)
    used: list[Item] = field(default_factory=list)
    held: list[Item] = field(default_factory=list)
    refused: list[Item] = field(default_factory=list)
    archived: list[Item] = field(default_factory=list)
    settled: list[Item] = field(default_factory=list)
    """What the run's receipts did to each workflow that it ran."""
    workflows: list[Item] = field(default_factory=list)
    """The workflows that it saved and that are now on trial."""
    retired: list[Item] = field(default_factory=list)
    """The notes that its person asked to forget."""

    def summary(self) -> str:
        lists = {name: items for name, items in vars(self).items() if isinstance(items, list)}
        counts = [f"{len(items)} {name}" for name, items in lists.items() if items]
        singular = {"1 duplicates": "1 duplicate", "1 workflows": "1 workflow"}
        return ", ".join(singular.get(count, count) for count in counts) or "nothing noted"


@dataclass(frozen=True)
class Pending:
    """A run that could not be curated this time. Nothing of it is lost."""

    run: str
    code: str
    message: str


@dataclass
class Report:
    """The result of `curate` or `rejudge`."""

    runs: list[RunReport] = field(default_factory=list)
    pending: list[Pending] = field(default_factory=list)
    unpushed: Pending | None = None
    """Why the remote does not have the result yet. `run` is empty."""

    @property
    def ok(self) -> bool:
        """False if a run is still pending, or the remote refused. Being offline is fine."""
        return not self.pending and (self.unpushed is None or self.unpushed.code in _WAITING)


def pending(run: str, error: HardwonError) -> Pending:
    return Pending(run, error.code, str(error))
