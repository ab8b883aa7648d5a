"""The methods of `Store` that change one store: edits, review, tidying, import and the remote."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import hardwon
from hardwon.errors import warn
from hardwon.files import StrPath
from hardwon.guard.guard import SecretSource
from hardwon.lazy import LazyModule
from hardwon.notes.triggers import Texts, make_triggers
from hardwon.reader import Reader
from hardwon.store.config import read_allowed
from hardwon.store.repository import resilient

# Most hooks and quick commands need none of these, so each loads on first use.
if TYPE_CHECKING:
    from hardwon.curation import (
        cached_judge,
        capacity,
        curate,
        judging,
        manual,
        publish,
        request_check,
        requests,
        revert,
        review,
        trials,
    )
    from hardwon.curation.draft import Draft
    from hardwon.curation.tidy import apply as tidy_apply
    from hardwon.curation.tidy import ask as tidy_ask
    from hardwon.curation.tidy import plan as tidy_plan
    from hardwon.exchange import conversion, exports
    from hardwon.guard import display
    from hardwon.judges import resolve
    from hardwon.store import requests as request_state
    from hardwon.store import stale_marks, stops
else:
    cached_judge = LazyModule("hardwon.curation.cached_judge")
    capacity = LazyModule("hardwon.curation.capacity")
    curate = LazyModule("hardwon.curation.curate")
    judging = LazyModule("hardwon.curation.judging")
    manual = LazyModule("hardwon.curation.manual")
    stale_marks = LazyModule("hardwon.store.stale_marks")
    stops = LazyModule("hardwon.store.stops")
    request_check = LazyModule("hardwon.curation.request_check")
    requests = LazyModule("hardwon.curation.requests")
    request_state = LazyModule("hardwon.store.requests")
    publish = LazyModule("hardwon.curation.publish")
    revert = LazyModule("hardwon.curation.revert")
    review = LazyModule("hardwon.curation.review")
    trials = LazyModule("hardwon.curation.trials")
    tidy_apply = LazyModule("hardwon.curation.tidy.apply")
    tidy_ask = LazyModule("hardwon.curation.tidy.ask")
    tidy_plan = LazyModule("hardwon.curation.tidy.plan")
    exports = LazyModule("hardwon.exchange.exports")
    conversion = LazyModule("hardwon.exchange.conversion")
    display = LazyModule("hardwon.guard.display")
    resolve = LazyModule("hardwon.judges.resolve")

_Result = TypeVar("_Result")


class Editor(Reader):
    """The base class of `Store`, with every change that needs no run and no other store."""

    # A person's changes

    @resilient
    def add(
        self,
        text: str,
        *,
        kind: str = "lesson",
        slug: str | None = None,
        name: str | None = None,
        description: str | None = None,
        type: str | None = None,
        paths: Texts = (),
        commands: Texts = (),
        errors: Texts = (),
        stop: bool = False,
    ) -> hardwon.Note:
        """Add a person's note. The guard checks it, and the judge does not.

        `paths` (globs), `commands` and `errors` (literal text) say when it applies. With `stop`,
        the first of those commands in a conversation is turned back.
        """
        triggers = make_triggers(paths, commands, errors)

        def build(draft: Draft) -> hardwon.Note:
            note = manual.add_note(draft, text, kind, slug, name, description, type, triggers)
            return manual.set_mark(draft, note, "stop", True) if stop else note

        return self._change_note(build, confirming=stop)

    @resilient
    def edit(
        self,
        name: str,
        text: str | None = None,
        *,
        source: str | None = None,
        expect: str | None = None,
        paths: Texts | None = None,
        commands: Texts | None = None,
        errors: Texts | None = None,
    ) -> hardwon.Note:
        """Change a note's text or, with `source`, its whole file.

        Each of `paths`, `commands` and `errors` that is given replaces that list.
        A description, name or index line that the change outdates is updated. `expect` is the
        file, or for a new text the old one, as the editor saw it: if that has changed since,
        `Blocked` is raised.
        """
        lists = {"paths": paths, "commands": commands, "errors": errors}
        return self._change_note(lambda d: manual.edit_note(d, name, text, source, expect, lists))

    @resilient
    def pin(self, name: str, on: bool = True) -> hardwon.Note:
        """Keep a note in every section or, with `on=False`, no longer."""
        return self._change(lambda d: manual.set_mark(d, d.view.require(name), "pinned", on))

    @resilient
    def stop(self, name: str, on: bool = True, *, seen: hardwon.Note | None = None) -> hardwon.Note:
        """Have a note turn back its commands once in a conversation or, with `on=False`, no longer.

        If it came from a remote as a `stop`, this confirms it on this machine, as it reads now.
        `seen` is the note as the person read it: if it has changed since, `Blocked` is raised.
        """

        def build(draft: Draft) -> hardwon.Note:
            return manual.set_mark(draft, manual.as_seen(draft, name, seen), "stop", on)

        return self._change_note(build, confirming=on)

    @resilient
    def retire(self, name: str, reason: str = "", *, expect: str | None = None) -> hardwon.Note:
        """Take a note out of use. Its file stays, so that it cannot come back in other words.

        `expect` is as for `edit`.
        """
        return self._change(lambda draft: manual.retire_note(draft, name, reason, expect))

    @resilient
    def restore(self, name: str) -> hardwon.Note:
        """Make a retired, superseded or archived note active again, or accept a rejected one.

        A note that had taken its place becomes superseded in turn.
        """
        return self._change(lambda draft: review.restore(draft, name))

    @resilient
    def allow(self, value: str, reason: str = "") -> hardwon.Allowed:
        """Declare harmless one value that the guard refuses, for all who share the store."""
        return self._change(lambda draft: manual.allow_value(draft, value, reason))

    @resilient
    def disallow(self, name: str) -> hardwon.Allowed:
        """Take back `allow`, by the entry's id or by the value."""
        return self._change(lambda draft: manual.disallow_value(draft, name))

    @resilient
    def allowed(self) -> list[hardwon.Allowed]:
        """Return the declarations that `allow` made, oldest first."""
        return read_allowed(self.repo.objects, self.repo.head())

    # Review

    @resilient
    def accept(
        self,
        name: str,
        *,
        text: str | None = None,
        replace: bool = False,
        expect: Mapping[str, str] | None = None,
        force: bool = False,
    ) -> hardwon.Note:
        """Put a held or rejected note on `main`, reworded if `text` is given.

        With `replace`, the notes that it clashes with become superseded. `Blocked` is raised if it
        would replace an edit, or stand against a note, that came after it was held. To go ahead,
        pass in `expect` the texts that the person has now seen, by note id, or pass `force`.
        """
        return self._change(
            lambda d: review.accept_entry(
                d, name, text, review.Clashes(d, expect, force), replace=replace
            )
        )

    @resilient
    def accept_all(
        self, names: Sequence[str], *, replace: bool = False, force: bool = False
    ) -> hardwon.Accepted:
        """Accept notes in one commit. Any that `accept` would refuse stay held, in `left`."""
        return self._change(
            lambda d: review.accept_entries(
                d, _listed(names), review.Clashes(d, None, force), replace=replace
            )
        )

    @resilient
    def reject(self, *names: str) -> list[hardwon.Held]:
        """Reject held notes. Later candidates are compared with them."""
        return self._change(lambda draft: review.reject_entries(draft, names))

    def recording(self) -> AbstractContextManager[list[str]]:
        """Collect, in a `with` block, the id of each change that `revert` can take back."""
        return revert.recording()

    @resilient
    def revert(self, change: str) -> None:
        """Take back a decision or an edit. `Blocked` is raised if its notes have changed since."""
        for note, consent in self._change(lambda draft: revert.revert(draft, change)):
            stops.record_consent(self.repo.private, note, consent)

    @resilient
    def keep(self, name: str, *, project: StrPath | None = None) -> hardwon.Note:
        """Say that a note which is listed as stale is fine, so that it leaves that list."""
        return self.keep_all([name], project=project)[0]

    @resilient
    def keep_all(
        self, names: Sequence[str], *, project: StrPath | None = None
    ) -> list[hardwon.Note]:
        """Do `keep` for several notes, in one commit."""
        kept = self._change(lambda draft: review.keep(draft, _listed(names), project))
        stale_marks.drop_marks(self.repo.private, [note.id for note in kept])
        return kept

    @resilient
    def rejudge(
        self,
        judge: str | hardwon.JudgeFunction | hardwon.Judge | None,
        names: Sequence[str] | None = None,
        *,
        rules: str = "",
        thresholds: Mapping[str, Any] | None = None,
    ) -> hardwon.Report:
        """Have a judge look at held notes, by default all of them. The options are `curate`'s."""
        options = judging.CurateOptions(rules, thresholds)
        with self._publishing(judge) as publisher:
            return curate.rejudge(publisher, _listed(names or ()), options)

    # Tidying

    @resilient
    def tidy(self, project: StrPath | None = None) -> list[hardwon.Suggestion]:
        """Suggest merges, fixes and removals. Nothing changes, and no model is called.

        Files that notes name are looked for in `project`. What `compare` has found is included.
        """
        return tidy_plan.suggest(self.context, project)

    @resilient
    def plan_comparison(self, limit: int = 300) -> hardwon.Comparison:
        """Return the likeliest pairs of notes that no judge has compared. Nothing is sent."""
        self.prepare_search()
        return tidy_ask.plan_comparison(self.context, limit)

    @resilient
    def compare(
        self, plan: hardwon.Comparison, judge: str | hardwon.JudgeFunction | hardwon.Judge
    ) -> None:
        """Ask a judge about those pairs, for `tidy`. A general model also drafts merged texts."""
        if found := resolve.resolve_judge(judge):
            tidy_ask.compare(self.context, plan, found)

    @resilient
    def apply_tidy(
        self,
        accept: Collection[str] = (),
        *,
        dismiss: Collection[str] = (),
        project: StrPath | None = None,
    ) -> hardwon.Tidied:
        """Accept or dismiss suggestions by id, in one commit. Outdated ones stay, in `left`."""
        return self._change(lambda d: tidy_apply.apply_suggestions(d, accept, dismiss, project))

    # Workflows

    @resilient
    def workflows(self) -> list[hardwon.Standing]:
        """Return each saved workflow's standing, receipts and live revision."""
        return trials.standings(self.repo.view())

    @resilient
    def workflow_revision(self, name: str, sha256: str) -> hardwon.Workflow | None:
        """Return any revision of a workflow, or None if the store does not have it."""
        return trials.revision_of(self.repo.view(), name, sha256)

    @resilient
    def demote(self, name: str) -> hardwon.Item:
        """Demote a workflow's live revision, and restore the last proven one if there is one."""
        return self._change(lambda draft: trials.demote_workflow(draft, name))

    @resilient
    def restore_workflow(self, name: str) -> hardwon.Item:
        """Put a workflow's most recently demoted revision back on trial."""
        return self._change(lambda draft: trials.restore_workflow(draft, name))

    # Import, export and the remote

    @resilient
    def import_folder(
        self,
        folder: StrPath,
        format: str | None = None,
        *,
        split: str | None = None,
        all_projects: bool = False,
        dry_run: bool = False,
    ) -> hardwon.ImportPlan:
        """Bring in another tool's memory or rules, or a Markdown file of lessons, in one commit.

        `split` parts such a file by `heading` or `bullet`. `all_projects` also takes Codex's
        memories of other projects. `dry_run` returns the plan and commits nothing.
        """
        options = conversion.ImportOptions(format, split, all_projects)

        def build(draft: Draft) -> hardwon.ImportPlan:
            return conversion.import_path(draft, Path(folder), options)

        if not dry_run:
            return self._change(build)
        with self._publishing() as publisher:
            return build(publisher.draft())

    @resilient
    def export(
        self, folder: StrPath, format: str = "claude", *, overwrite: bool = False
    ) -> hardwon.Export:
        """Write the notes to a folder, as Claude Code or pi-agent-learn keeps them."""
        return exports.export_folder(
            self.repo, self.context.guard(), Path(folder), format, overwrite=overwrite
        )

    @resilient
    def preview(self) -> hardwon.Preview:
        """Return what `sync` would push, according to the last fetch."""
        return publish.preview_sync(self.repo, self.context.guard())

    @resilient
    def sync(self, judge: str | hardwon.JudgeFunction | hardwon.Judge | None = None) -> str:
        """Merge with the remote and push. Return the commit that `main` is then at.

        It is the consent that a first push needs, as does one that carries notes about a person.
        """
        with self._publishing(judge) as publisher:
            return publish.sync(publisher)

    @resilient
    def requests(self) -> list[hardwon.OpenRequest]:
        """List this clone's changes that wait for a merge into a protected `main`."""
        return request_state.open_requests(self.repo)

    @resilient
    def describe_request(self, branch: str) -> tuple[str, str]:
        """Return the title and the description of one of `requests`."""
        return requests.description_of(self._publisher(), branch)

    @resilient
    def require_requests(self) -> None:
        """Have every clone send its changes as requests, even one that may push to `main`."""
        self._change(requests.require_requests)

    @resilient
    def check_request(
        self, commit: str, judge: str | hardwon.JudgeFunction | hardwon.Judge | None = None
    ) -> hardwon.RequestCheck:
        """Guard a request's commit, and find its clashes with `main`."""
        return request_check.check_request(self._publisher(judge).draft(), commit)

    @resilient
    def comment_on_request(self, number: int, check: hardwon.RequestCheck) -> None:
        """Post the result of `check_request`, with `gh` or `glab`."""
        requests.comment(self._publisher(), number, check.markdown())

    def _publisher(
        self,
        judge: str | hardwon.JudgeFunction | hardwon.Judge | None = None,
        secrets: SecretSource = (),
        retries: int = 5,
    ) -> publish.Publisher:
        cached = cached_judge.CachedJudge(resolve.resolve_judge(judge), self.repo.cache)
        return publish.Publisher(self.context, self.context.guard(secrets), cached, retries)

    @contextmanager
    def _publishing(
        self,
        judge: str | hardwon.JudgeFunction | hardwon.Judge | None = None,
        secrets: SecretSource = (),
        retries: int = 5,
    ) -> Iterator[publish.Publisher]:
        publisher = self._publisher(judge, secrets, retries)
        with capacity.watching_limit(self.repo):
            yield publisher

    def _change_note(
        self, build: Callable[[Draft], hardwon.Note], *, confirming: bool = False
    ) -> hardwon.Note:
        """Commit a person's change to one note, and keep their consent to its `stop` in step."""

        def both(draft: Draft) -> tuple[hardwon.Note, stops.Consent | None]:
            note = build(draft)
            return note, manual.consent_after(draft, note, confirming=confirming)

        note, consent = self._change(both)
        stops.record_consent(self.repo.private, note, consent)
        return note

    def _change(self, build: Callable[[Draft], _Result]) -> _Result:
        """Commit the change that `build` makes to a draft of `main`, and report its warnings."""
        with self._publishing() as publisher, display.naming_the_way_out():
            result, draft = publisher.publish(lambda draft: (build(draft), draft))
        revert.record(draft, publisher.sha)
        for notice in draft.notices:
            warn(publisher.guard.scrub(notice))
        publish.finish_sharing(publisher)
        self.repo.tidy()
        if publisher.unpushed:
            warn(f"The change is kept here, and is not on the remote yet. {publisher.unpushed}")
        return result


def _listed(names: Sequence[str]) -> Sequence[str]:
    return [names] if isinstance(names, str) else names
