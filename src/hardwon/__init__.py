"""Agent memory that a team can leave switched on.

It exports `Store`, `Run`, the errors, and every type that a public method returns. All but
the errors load on first use, so that importing the package costs a hook almost nothing.
The guard alone and the format helpers are in `hardwon.toolkit`.
"""

from typing import TYPE_CHECKING

from hardwon.errors import (
    Blocked,
    Contended,
    FormatError,
    HardwonError,
    HarnessError,
    Invalid,
    JudgeFailed,
    Missing,
    Refusal,
    Refused,
    RemoteError,
    RulesLocked,
    StoreError,
    TooLarge,
    Unsafe,
)

if TYPE_CHECKING:
    from hardwon.api import Run, Store
    from hardwon.curation.common_lessons import Common
    from hardwon.curation.moves import Moved
    from hardwon.curation.outgoing import Preview
    from hardwon.curation.reflect import Reflection
    from hardwon.curation.report import Item, Pending, Report, RunReport
    from hardwon.curation.request_check import RequestCheck
    from hardwon.curation.review import Accepted
    from hardwon.curation.tidy.apply import Tidied
    from hardwon.curation.tidy.ask import Comparison
    from hardwon.curation.tidy.suggestions import Suggestion
    from hardwon.curation.trials import Standing
    from hardwon.curation.undo import Undone
    from hardwon.evidence.blame import Blame, ChildNote, NoteChange, NoteOrigin, NoteReader
    from hardwon.evidence.counts import (
        Evidence,
        Fates,
        JudgeUsage,
        Period,
        RunCounts,
        Stats,
        Trend,
        Uses,
    )
    from hardwon.evidence.decline import Decline
    from hardwon.evidence.experiment import MeasuredEffect
    from hardwon.evidence.history import Change, NoteName, Page, PastRun
    from hardwon.evidence.recurrence import Recurrence
    from hardwon.evidence.stale import Attention, Stale
    from hardwon.exchange.exports import Export
    from hardwon.exchange.imports import ImportPlan
    from hardwon.exchange.note_folder import LeftOut
    from hardwon.exchange.project_files import Placed
    from hardwon.guard.guard import Guard
    from hardwon.host.agent_tools import Reply
    from hardwon.integrations.session import Session
    from hardwon.judges.function import JudgeFunction
    from hardwon.judges.questions import Answers, Judge
    from hardwon.notes.note import Candidate, Note
    from hardwon.notes.triggers import Triggers
    from hardwon.purge.apply import Purged
    from hardwon.purge.plan import PurgePlan
    from hardwon.reflection.broken_rules import BrokenRule
    from hardwon.reflection.history import MistakeReport
    from hardwon.reflection.ledger import Cited, Excerpt, Source
    from hardwon.reflection.mistakes import Mistake
    from hardwon.reflection.plan import Batch, ReflectionPlan
    from hardwon.runs.browse import Listed, Seen
    from hardwon.runs.layers import Role
    from hardwon.runs.propose import Proposal
    from hardwon.runs.saved_workflows import Served
    from hardwon.store.config import Allowed, Config
    from hardwon.store.requests import OpenRequest
    from hardwon.store.review_queue import Held
    from hardwon.store.shared import SharedStore
    from hardwon.store.trailers import Event, Record
    from hardwon.workflows.document import Problem, Workflow
    from hardwon.workflows.ports import Ports, Tool
    from hardwon.workflows.tool import WorkflowTool
    from hardwon.workflows.trial_files import Check, KeptUse, Revision, Trial, Use
    from hardwon.workflows.trials.admit import AdmitWorkflow
    from hardwon.workflows.trials.settle import Receipt, SettleUses

__version__ = "0.2.0.dev0"
__all__ = [
    "Accepted", "AdmitWorkflow", "Allowed", "Answers", "Attention", "Batch", "Blame", "Blocked",
    "BrokenRule", "Candidate", "Change", "Check", "ChildNote", "Cited", "Common", "Comparison",
    "Config", "Contended", "Decline", "Event", "Evidence", "Excerpt", "Export", "Fates",
    "FormatError", "Guard", "HardwonError", "HarnessError", "Held", "ImportPlan", "Invalid", "Item",
    "Judge", "JudgeFailed", "JudgeFunction", "JudgeUsage", "KeptUse", "LeftOut", "Listed",
    "MeasuredEffect", "Missing", "Mistake", "MistakeReport", "Moved", "Note", "NoteChange",
    "NoteName", "NoteOrigin", "NoteReader", "OpenRequest", "Page", "PastRun", "Pending", "Period",
    "Placed", "Ports", "Preview", "Problem", "Proposal", "PurgePlan", "Purged", "Receipt", "Record",
    "Recurrence", "Reflection", "ReflectionPlan", "Refusal", "Refused", "RemoteError", "Reply",
    "Report", "RequestCheck", "Revision", "Role", "RulesLocked", "Run", "RunCounts", "RunReport",
    "Seen", "Served", "Session", "SettleUses", "SharedStore", "Source", "Stale", "Standing",
    "Stats", "Store", "StoreError", "Suggestion", "Tidied", "TooLarge", "Tool", "Trend", "Trial",
    "Triggers", "Undone", "Unsafe", "Use", "Uses", "Workflow", "WorkflowTool",
]  # fmt: skip

_DEFINED_IN = {
    "Accepted": "hardwon.curation.review.Accepted",
    "AdmitWorkflow": "hardwon.workflows.trials.admit.AdmitWorkflow",
    "Allowed": "hardwon.store.config.Allowed",
    "Answers": "hardwon.judges.questions.Answers",
    "Attention": "hardwon.evidence.stale.Attention",
    "Batch": "hardwon.reflection.plan.Batch",
    "Blame": "hardwon.evidence.blame.Blame",
    "BrokenRule": "hardwon.reflection.broken_rules.BrokenRule",
    "Candidate": "hardwon.notes.note.Candidate",
    "Change": "hardwon.evidence.history.Change",
    "Check": "hardwon.workflows.trial_files.Check",
    "ChildNote": "hardwon.evidence.blame.ChildNote",
    "Cited": "hardwon.reflection.ledger.Cited",
    "Common": "hardwon.curation.common_lessons.Common",
    "Comparison": "hardwon.curation.tidy.ask.Comparison",
    "Config": "hardwon.store.config.Config",
    "Decline": "hardwon.evidence.decline.Decline",
    "Event": "hardwon.store.trailers.Event",
    "Evidence": "hardwon.evidence.counts.Evidence",
    "Excerpt": "hardwon.reflection.ledger.Excerpt",
    "Export": "hardwon.exchange.exports.Export",
    "Fates": "hardwon.evidence.counts.Fates",
    "Guard": "hardwon.guard.guard.Guard",
    "Held": "hardwon.store.review_queue.Held",
    "ImportPlan": "hardwon.exchange.imports.ImportPlan",
    "Item": "hardwon.curation.report.Item",
    "Judge": "hardwon.judges.questions.Judge",
    "JudgeFunction": "hardwon.judges.function.JudgeFunction",
    "JudgeUsage": "hardwon.evidence.counts.JudgeUsage",
    "KeptUse": "hardwon.workflows.trial_files.KeptUse",
    "LeftOut": "hardwon.exchange.note_folder.LeftOut",
    "Listed": "hardwon.runs.browse.Listed",
    "MeasuredEffect": "hardwon.evidence.experiment.MeasuredEffect",
    "Mistake": "hardwon.reflection.mistakes.Mistake",
    "MistakeReport": "hardwon.reflection.history.MistakeReport",
    "Moved": "hardwon.curation.moves.Moved",
    "Note": "hardwon.notes.note.Note",
    "NoteChange": "hardwon.evidence.blame.NoteChange",
    "NoteName": "hardwon.evidence.history.NoteName",
    "NoteOrigin": "hardwon.evidence.blame.NoteOrigin",
    "NoteReader": "hardwon.evidence.blame.NoteReader",
    "OpenRequest": "hardwon.store.requests.OpenRequest",
    "Page": "hardwon.evidence.history.Page",
    "PastRun": "hardwon.evidence.history.PastRun",
    "Pending": "hardwon.curation.report.Pending",
    "Period": "hardwon.evidence.counts.Period",
    "Placed": "hardwon.exchange.project_files.Placed",
    "Ports": "hardwon.workflows.ports.Ports",
    "Preview": "hardwon.curation.outgoing.Preview",
    "Problem": "hardwon.workflows.document.Problem",
    "Proposal": "hardwon.runs.propose.Proposal",
    "PurgePlan": "hardwon.purge.plan.PurgePlan",
    "Purged": "hardwon.purge.apply.Purged",
    "Receipt": "hardwon.workflows.trials.settle.Receipt",
    "Record": "hardwon.store.trailers.Record",
    "Recurrence": "hardwon.evidence.recurrence.Recurrence",
    "Reflection": "hardwon.curation.reflect.Reflection",
    "ReflectionPlan": "hardwon.reflection.plan.ReflectionPlan",
    "Reply": "hardwon.host.agent_tools.Reply",
    "Report": "hardwon.curation.report.Report",
    "RequestCheck": "hardwon.curation.request_check.RequestCheck",
    "Revision": "hardwon.workflows.trial_files.Revision",
    "Role": "hardwon.runs.layers.Role",
    "Run": "hardwon.api.Run",
    "RunCounts": "hardwon.evidence.counts.RunCounts",
    "RunReport": "hardwon.curation.report.RunReport",
    "Seen": "hardwon.runs.browse.Seen",
    "Served": "hardwon.runs.saved_workflows.Served",
    "Session": "hardwon.integrations.session.Session",
    "SettleUses": "hardwon.workflows.trials.settle.SettleUses",
    "SharedStore": "hardwon.store.shared.SharedStore",
    "Source": "hardwon.reflection.ledger.Source",
    "Stale": "hardwon.evidence.stale.Stale",
    "Standing": "hardwon.curation.trials.Standing",
    "Stats": "hardwon.evidence.counts.Stats",
    "Store": "hardwon.api.Store",
    "Suggestion": "hardwon.curation.tidy.suggestions.Suggestion",
    "Tidied": "hardwon.curation.tidy.apply.Tidied",
    "Tool": "hardwon.workflows.ports.Tool",
    "Trend": "hardwon.evidence.counts.Trend",
    "Trial": "hardwon.workflows.trial_files.Trial",
    "Triggers": "hardwon.notes.triggers.Triggers",
    "Undone": "hardwon.curation.undo.Undone",
    "Use": "hardwon.workflows.trial_files.Use",
    "Uses": "hardwon.evidence.counts.Uses",
    "Workflow": "hardwon.workflows.document.Workflow",
    "WorkflowTool": "hardwon.workflows.tool.WorkflowTool",
}


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _DEFINED_IN:
            raise AttributeError(f"module 'hardwon' has no attribute {name!r}")
        module, _, attribute = _DEFINED_IN[name].rpartition(".")
        return getattr(__import__(module, fromlist=[attribute]), attribute)
