"""One run of an agent, from its seed to its proposal. The methods that read are in `delivery`."""

import os
import time
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import hardwon
from hardwon.errors import Invalid, Missing, Refusal, Refused, TooLarge, warn
from hardwon.files import StrPath
from hardwon.guard.guard import Guard
from hardwon.lazy import LazyModule
from hardwon.notes.layout import CAPS, check_run_id
from hardwon.notes.note import NOTE_KINDS, Candidate
from hardwon.notes.triggers import Texts, make_triggers
from hardwon.runs.context import Context, listed
from hardwon.runs.delivery import Delivery
from hardwon.runs.folder import (
    IN_PROJECT,
    MAX_PRIVATE_RULES,
    NO_PROOF,
    Journal,
    Pin,
    RunFolder,
    run_folder,
    write_first_pin,
)
from hardwon.runs.layers import Layer
from hardwon.store.places import remember_places
from hardwon.store.repository import resilient
from hardwon.store.trailers import check_outcome

# Most hooks and quick commands need none of these, so each loads on first use.
if TYPE_CHECKING:
    from hardwon.runs import branch_work, propose, saved_workflows
else:
    branch_work = LazyModule("hardwon.runs.branch_work")
    propose = LazyModule("hardwon.runs.propose")
    saved_workflows = LazyModule("hardwon.runs.saved_workflows")


class Run(Delivery):
    """One run of an agent: the notes that it may read, and those that it adds.

    Get one from `Store.start_run`. Threads may share it, and other processes resume it by its id.
    """

    @property
    def candidates(self) -> list[Candidate]:
        """What the run has noted, in order, layer by layer."""
        further = [each for _, run in self._layer_runs() for each in run.candidates]
        return self._folder.read_journal().candidates + further

    @property
    def has_saved_workflows(self) -> bool:
        """Whether the run has worked with workflows, and so has records of them to propose."""
        return self._folder.workflows.exists()

    @resilient
    def learn(
        self,
        kind: str,
        text: str = "",
        *,
        id: str | None = None,
        evidence: Sequence[str] = (),
        call_id: str | None = None,
        paths: Texts = (),
        commands: Texts = (),
        errors: Texts = (),
    ) -> int:
        """Save a note durably and return its number, or raise `Refused`. No model is called.

        A call that repeats an earlier one, by its id or its content, stores nothing new.
        `paths` (globs), `commands` and `errors` (literal text) say when the note applies.
        """
        evidence = (evidence,) if isinstance(evidence, str) else evidence or ()
        if kind not in self.kinds:
            raise _invalid(f"A note's kind is one of: {', '.join(self.kinds)}.")
        if not isinstance(evidence, list | tuple) or not isinstance(id, str | None):
            raise _invalid("Give the id as a string, and the evidence as a list of strings.")
        triggers = make_triggers(paths, commands, errors)
        candidate = Candidate(call_id or "", kind, text, tuple(evidence), id, False, *triggers)
        if layer := self._router.destination(kind, id, self._reading_guard()):
            candidate = candidate._replace(id=id and layer.own_name(id))
            number = self._run_in(layer)._add(candidate, self.guard())
            self._folder.flush()  # It is this run that proposes the note.
            return number
        return self._add(candidate, self.guard())

    @resilient
    def saw(self, text: str, *, own_tool: bool = True) -> None:
        """Record untrusted text that the run read. The judge then asks one more question.

        The credentials in it become secrets, as with `add_secrets_from`. It is taken to come from
        one of the agent's own tools, so the run does not show that a workflow alone does its job.
        Pass `own_tool=False` for the job's input.
        """
        with self._open() as journal:
            if own_tool and self._pin.workflows:
                self._mark(NO_PROOF, journal)
            self._mark("read", journal)
            self._mark_credentials(text, journal)
            if self._folder.has_room_for(text):
                self._folder.keep_page(self._guard(journal, quick=True).scrub(text))
            else:
                self._mark("overflow", journal)

    @resilient
    def mark_no_proof(self) -> None:
        """Record that the agent did part of the job itself.

        The run then does not prove that a workflow alone can do the job.
        """
        if self._pin.workflows:
            self._folder.mark_no_proof()

    @resilient
    def add_secrets_from(self, text: str) -> None:
        """Treat each credential in a trusted text, such as a local tool's result, as a secret.

        That holds in every process that has this run, and in its later turns. Only one-way hashes
        are stored.
        """
        with self._open() as journal:
            self._mark_credentials(text, journal)

    @resilient
    def add_case_values(self, values: Iterable[str]) -> None:
        """Keep these values out of notes too, in every process that has this run."""
        if values := listed(values):
            with self._open() as journal:
                known = {*self._pin.case_marks, *journal.case_marks}
                marks = Guard(case_values=values, case_marks=known).case_marks()
                if new := [mark for mark in marks if mark not in known]:
                    self._folder.append("case_marks", new)

    @resilient
    def add_case_marks(self, marks: Sequence[str]) -> None:
        """Keep out of notes what another run kept out, given its `guard().case_marks()`."""
        if marks:
            with self._open():
                self._folder.append("case_marks", marks)

    @resilient
    def add_rules(self, rules: str, *, private: bool = False) -> None:
        """Have the judge check this run's notes against rules that were not known at its start.

        `private` rules never enter git, so only a curator on this machine has them.
        """
        field, limit = ("private_rules", MAX_PRIVATE_RULES) if private else ("rules", CAPS.rules)
        with self._open():
            pin = self._folder.read_pin() or self._pin
            if (rules := self.guard().scrub(rules).strip()) not in getattr(pin, field):
                rules = f"{getattr(pin, field)}\n\n{rules}".strip()
                if len(rules.encode()) > limit:
                    raise TooLarge(f"A run's rules may be {limit >> 10} KB at most.")
                pin = pin._replace(private_rules=rules) if private else pin._replace(rules=rules)
                self._folder.write_pin(pin)
            self._pin = pin

    @resilient
    def follow_on(self, id: str, *, folder: StrPath | None = None) -> "Run":
        """Start the next turn of a conversation: the same pin and section, with fresh caps.

        What this run read and must keep out of notes carries over.
        """
        journal, latest = self._folder.read_journal(), self._folder.read_pin() or self._pin
        pin = latest._replace(
            run=check_run_id(id),
            untrusted=latest.untrusted or "read" in journal.marks,
            case_marks=list(dict.fromkeys([*latest.case_marks, *journal.case_marks])),
            started=time.time(),
        )
        remember_places(self.repo.private, [Path(folder)] if folder else [])
        turn = self._sibling(self._context, run_folder(self.repo, id, folder), pin)
        with turn._folder.lock():
            turn._folder.inherit_pages(self._folder, journal.marks)
            turn._folder.inherit_delivery(journal)
        return turn

    @resilient
    def propose(
        self,
        outcome: str | None = None,
        *,
        untrusted: bool | None = None,
        work_dir: StrPath | None = None,
        uses: Iterable["hardwon.Use"] = (),
    ) -> "hardwon.Proposal":
        """End the run, and commit its notes and its outcome to its branch, to be curated.

        `untrusted` overrides what the run was started with, unless it called `saw`. Workflows
        that another tool saved under `work_dir`, and its `uses`, join the run's own.
        """
        check_outcome(outcome)
        if not self.folder.exists():
            if earlier := propose.earlier_proposal(self.repo, self.id):
                return earlier
            raise Missing(f"The state of run {self.id} is gone, so there is nothing to propose.")
        with self._folder.lock():
            journal = self._folder.read_journal()
            if journal.refusals:
                return propose.Proposal("refused", refusals=journal.refusals)
            untrusted = self._pin.untrusted if untrusted is None else untrusted
            untrusted = untrusted or "read" in journal.marks
            pin = self._folder.read_pin() or self._pin
            for layer, run in self._layer_runs():
                if run._pin != (latest := layer.pin(pin)):  # This run has gained rules since.
                    with run._folder.lock():
                        run._folder.write_pin(latest)
                if refusals := run.propose(outcome, untrusted=untrusted).refusals:
                    warn(f"The run's {layer.role.name} notes were not kept. {Refused(refusals)}")
            if "closed" not in journal.marks:
                self._folder.append("mark", "closed")
            if earlier := propose.earlier_proposal(self.repo, self.id):
                return earlier
            state = propose.RunState(self._folder, pin, journal, self.guard())
            ending = propose.Ending(outcome, untrusted, work_dir, list(uses))
            return propose.propose_run(self.repo, state, ending)

    def in_store(self, root: Path) -> "Run":
        """Return the run that keeps this run's notes for one of its stores."""
        if root == self.repo.root:
            return self
        for layer in self._router.layers:
            if layer.context.repo.root == root:
                return self._run_in(layer)
        raise Missing("This run began without that store. Start a new conversation.")

    def discard(self) -> None:
        """End the run without proposing it, and delete its state."""
        for _, run in self._layer_runs():
            run.discard()
        self._folder.remove()

    def workflow_files(self) -> Mapping[str, bytes]:
        """Return the skills, trials and workflow records at the run's commit, by path."""
        return self._context.pinned_view(self.sha).files

    @resilient
    def workflow_tool(
        self, /, ports: "hardwon.Ports | None" = None, **options: Any
    ) -> "hardwon.WorkflowTool":
        """Return the agent's `workflow` tool, which saves into this run. `ports` are the host's."""
        with self._open():
            self._folder.flush()
            view = self._context.pinned_view(self.sha)
            saved_workflows.own_records(self._folder, self._pin, view)
        return hardwon.WorkflowTool(
            self._folder.workflows,
            saved_workflows.watched(ports or hardwon.Ports(), partial(self.saw, own_tool=False)),
            check=lambda document: saved_workflows.refusals_for(document, self.id, self.guard()),
            **options,
        )

    @resilient
    def serve(
        self, /, input: Any, ports: "hardwon.Ports | None" = None, **host: Any
    ) -> "hardwon.Served | None":
        """Give the job to a proven workflow, if one takes it. Its receipt joins the proposal.

        `takes(workflow)` says whether a workflow is for this job, or `names` lists those that are.
        `check(output)` returns the problems with an answer. Unless the result is complete, start
        the agent and tell it the result's `handover`.
        """
        if not self._pin.workflows and not host:
            return None
        pages: list[str] = []
        ports = saved_workflows.watched(ports or hardwon.Ports(), pages.append)
        options = saved_workflows.Host(ports, repo=self.repo, **host)
        if not self._pin.workflows:
            return None  # Only now, so that a misspelled option is an error from the first run on.
        self._require_open(self._folder.read_journal() if self.folder.exists() else None)
        view = self._context.pinned_view(self.sha)
        served = saved_workflows.serve(view, self._folder, self._pin, input, options, self.guard)
        if served and served.status != "complete":
            # The pages matter only if an agent comes, so they are not written before.
            self.saw("\n".join(pages), own_tool=False)
        return served

    def _mark(self, mark: str, journal: Journal) -> None:
        if mark not in journal.marks:
            self._folder.append("mark", mark)

    def _mark_credentials(self, text: str, journal: Journal) -> None:
        if marks := self._guard(journal).marks_for_credentials(text):
            self._folder.append("case_marks", marks)
            journal.case_marks.extend(marks)

    def _add(self, candidate: Candidate, guard: Guard) -> int:
        candidate = candidate._replace(id=self._resolve(candidate))
        with self._folder.lock() if self.folder.exists() else self._open():
            journal = self._folder.read_journal()
            if number := _repeated(journal.candidates, candidate):
                return number
            self._require_open(journal)
            number = len(journal.candidates) + 1
            candidate = candidate._replace(call_id=candidate.call_id or f"hardwon-{number}")
            if guard.check_candidates([*journal.candidates, candidate]):
                # An earlier note may hold what has since become a secret. That costs only itself.
                earlier, _ = propose.screen_candidates(guard, journal.candidates)
                if refusals := guard.check_candidates([*earlier.values(), candidate]):
                    raise Refused(refusals)
            if candidate.kind in NOTE_KINDS and IN_PROJECT in journal.marks:
                self._record_origin(number, candidate.text, guard, journal.visited)
            self._folder.append_candidate(candidate)
        return number

    def _record_origin(self, number: int, text: str, guard: Guard, visited: Sequence[str]) -> None:
        """Record where a note is made, since the agent may leave or delete that before the end.

        An agent that is in its first folder may have worked in others, a command at a time. Of
        those, the latest that has unmerged work counts.
        """
        from hardwon.git.working_copy import WorkingCopy

        own, origins = self._worktree, {}
        earlier = filter(os.path.isdir, visited) if own == self._pin.project else ()
        for tree in dict.fromkeys([*earlier, own]):
            if copy := WorkingCopy.around(tree):
                origins[tree] = branch_work.origin_of(self.repo, copy, tree, text, guard)
                if origins[tree].work:
                    own = tree
                    break
        if own in origins:
            self._folder.append("branch", [number, *origins[own]], durable=False)

    def _resolve(self, candidate: Candidate) -> str | None:
        """Return the id to store: a workflow's name, or the id of a note that the run can see."""
        if candidate.kind == "workflow":
            return candidate.id
        try:
            name = candidate.id
            note = self._router.visible(self._reading_guard()).find(name) if name else None
        except Invalid:
            note = None
        if note is None and candidate.kind not in NOTE_KINDS:
            raise _invalid("A 'used' mark needs the file name of a note that this run was given.")
        return note.id if note else None

    def _sibling(self, context: Context, folder: RunFolder, pin: Pin) -> "Run":
        """Start or resume another run that has this run's secrets and case values."""
        folder.create()
        with folder.lock():
            if (earlier := folder.read_pin()) is None:
                write_first_pin(context.repo, folder, pin)
        return Run(context, folder, earlier or pin, self._secrets, self._case_values)

    def _run_in(self, layer: Layer) -> "Run":
        """Start or resume the run that keeps this run's notes for a further layer."""
        return self._sibling(layer.context, layer.folder, layer.pin(self._pin))

    def _layer_runs(self) -> list[tuple[Layer, "Run"]]:
        """Return each further layer that this run has sent notes to, with its run there."""
        used = [layer for layer in self._router.layers if layer.folder.read_pin()]
        return [(layer, self._run_in(layer)) for layer in used]


def _invalid(message: str) -> Refused:
    return Refused([Refusal("invalid", message)])


def _repeated(earlier: Sequence[Candidate], new: Candidate) -> int | None:
    """Return the number of the earlier call that this one repeats, if any."""
    for number, old in enumerate(earlier, 1):
        same = (old.kind, old.id, old.triggers) == (new.kind, new.id, new.triggers) and (
            new.kind == "used" or old.text.split() == str(new.text).split()
        )
        if old.call_id == new.call_id and not same:
            warn("A learn call reused the id of an earlier one. The earlier note stands.")
        if same or old.call_id == new.call_id:
            return number
    return None
