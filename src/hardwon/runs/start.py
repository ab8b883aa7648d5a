"""Start a run from a commit, find it again by its id, or close one that was abandoned."""

import os
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from hardwon.errors import HardwonError, Invalid, Missing, TooLarge, warn
from hardwon.files import StrPath
from hardwon.git.checks import refuse_links_in_git
from hardwon.git.refs import RUNS
from hardwon.guard.case_values import case_values_in, identifiers_of
from hardwon.guard.guard import Guard, SecretSource
from hardwon.lazy import LazyModule
from hardwon.notes.layout import CAPS, check_run_id
from hardwon.runs.context import Context, listed, reusable
from hardwon.runs.folder import (
    ABANDONED_AFTER,
    IN_PROJECT,
    Pin,
    RunFolder,
    run_folder,
    started_runs,
    write_first_pin,
)
from hardwon.runs.layers import Router, choose_blocks, pin_layers, role_named
from hardwon.runs.leading import place_of
from hardwon.runs.moved import without_moved
from hardwon.runs.run import Run
from hardwon.runs.section import Section, size_in_bytes, size_in_characters
from hardwon.runs.visible_notes import VisibleNotes, Wanted
from hardwon.store import refreshing
from hardwon.store.config import MIN_BUDGET, Config
from hardwon.store.places import remember_layers, remember_places
from hardwon.store.view import LIVE, View, text_digest

# Most hooks and quick commands need none of these, so each loads on first use.
if TYPE_CHECKING:
    from hardwon.runs import notes_copy, off_run, stale_check
    from hardwon.store import follow
    from hardwon.workflows import trial_files
else:
    notes_copy = LazyModule("hardwon.runs.notes_copy")
    off_run = LazyModule("hardwon.runs.off_run")
    stale_check = LazyModule("hardwon.runs.stale_check")
    follow = LazyModule("hardwon.store.follow")
    trial_files = LazyModule("hardwon.workflows.trial_files")

# More of a task than this adds nothing to the choice of notes.
MAX_TASK = 100_000
# What a section has beside the lines of a harness's own memory: its frame, and notes' scopes.
_FRAME_CHARACTERS = 2_000


class StartOptions(NamedTuple):
    """How a host wants a run started. `Store.start_run` describes each field."""

    task: str
    into: Path | None
    rules: str
    secrets: SecretSource
    case_values: Iterable[str]
    ref: str | None
    budget: int | None
    untrusted: bool
    tools: bool
    input: Any
    layers: Mapping[str, Context]
    """The stores to read after the project's, by name."""
    folder: StrPath | None
    fetch: bool
    project: StrPath | None
    at_least: int = 0
    moved: Collection[str] = ()


def start_run(context: Context, id: str, options: StartOptions) -> Run:
    """Pin a run to a commit and make its section, or resume the run if the id has a pin."""
    repo, task = context.repo, options.task
    project = os.path.abspath(options.project or options.into or context.project or os.sep)
    if context.is_off(project):
        return off_run.OffRun(context, check_run_id(id))
    in_project = bool(options.project or options.into or context.in_project)
    refuse_links_in_git(repo.root)
    folder = _folder_of(context, check_run_id(id), options.folder)
    secrets = reusable(options.secrets)
    values = listed(options.case_values)
    values += case_values_in(task) if task else []
    values += identifiers_of(options.input) if options.input is not None else []
    # A task may hand the agent a password.
    marks = Guard().marks_for_credentials(task) if task else []
    guard = context.guard(secrets, values, marks, project=project, quick=True)
    if options.fetch and folder.read_pin() is None:
        clones = [c.repo.root for name, c in options.layers.items() if role_named(name).shared]
        with refreshing.meanwhile(repo.root, clones, project, context.environ):
            if repo.remote:
                follow.refresh(repo)
        if in_project and os.path.isdir(project):
            stale_check.check_stale(repo, guard, project)
            for layer in options.layers.values():
                if layer.repo.root not in clones:
                    stale_check.check_stale(layer.repo, guard, None)
    _record_for_purge(context, options, folder.path if options.folder else None)
    folder.create()
    with folder.lock():
        earlier = _pin_of(folder, id)
        pin = earlier or _make_pin(context, id, guard, options, project)._replace(project=project)
        if options.into is not None:
            visible = Router(context, pin).visible(guard)
            notes_copy.write_copy(
                options.into, visible.files(task[:MAX_TASK], pin.given, notes_copy.MAX_COPIED)
            )
        # The pin is written last, so that a start that fails leaves none.
        if earlier is None:
            if in_project:
                folder.append("mark", IN_PROJECT, durable=False)
            # Until it notes something, a run can simply start again. Not so one that may serve a
            # job, or whose folder holds what its host has done.
            write_first_pin(repo, folder, pin, durable=bool(pin.workflows or options.folder))
    run = Run(context, folder, pin, secrets, values)
    if earlier and values and not run.closed:
        run.add_case_values(values)
    return run


def resume_run(
    context: Context,
    id: str,
    secrets: SecretSource,
    case_values: Iterable[str],
    place: StrPath | None,
) -> Run:
    """Return a run that was started before. `place` is its folder, if the host chose one."""
    folder = _folder_of(context, id, place)
    pin = _pin_of(folder, id)
    if pin is None and (seed := _curated_seed(context.repo.view(), id)):
        pin = Pin(id, seed, "")
    if pin is None and context.is_off():
        return off_run.OffRun(context, id)
    if pin is None:
        raise Missing(f"No run has the id {id}. Start it with 'hardwon seed --run {id}'.")
    return Run(context, folder, pin, reusable(secrets), case_values)


def is_known(context: Context, id: str) -> bool:
    """Return whether a run has been proposed here, or curated."""
    repo = context.repo
    return bool(repo.refs.read(RUNS + check_run_id(id)) or _curated_seed(repo.view(), id))


def propose_abandoned(context: Context) -> dict[str, list[str]]:
    """Propose the runs that stopped long ago, and delete the folders of those that are over.

    Return the runs that the guard refused whole, each with its reasons.
    """
    repo, since = context.repo, time.time() - ABANDONED_AFTER
    refused = {}
    for id in started_runs(repo):
        try:
            # This runs at each curation, so a recent run costs only one system call.
            if os.lstat(f"{repo.private}/runs/{id}").st_mtime > since:
                continue
            if (folder := run_folder(repo, id)).touched() > since:
                continue
            if pin := folder.read_pin():
                was_reported = bool(folder.read_journal().refusals)
                proposal = Run(context, folder, pin).propose("abandoned")
                if proposal.refusals and not folder.read_journal().refusals:
                    continue  # The host's list of secrets is at fault. The notes wait.
                if proposal.refusals and not was_reported:
                    refused[id] = proposal.reasons
            if repo.refs.read(RUNS + id) is None:
                folder.remove()
        except FileNotFoundError:
            continue  # Another curator cleared it.
        except HardwonError as error:
            warn(f"Run {id} stopped long ago, and could not be proposed. {error}")
    return refused


def _make_pin(context: Context, run: str, guard: Guard, options: StartOptions, project: str) -> Pin:
    """Choose the notes for a run's section, and return the pin that records them."""
    main = context.repo.view()
    ref = _earlier_seed(context, main, run) or options.ref
    if len(options.rules.encode(errors="replace")) > CAPS.rules:
        raise TooLarge(f"A run's rules may be {CAPS.rules >> 10} KB at most. Pass fewer of them.")
    view = without_moved(context.on_branch(_view_at(context, main, ref), project), options.moved)
    size, measure = _size(view.config, options)
    if size < MIN_BUDGET:
        raise Invalid(f"A section needs a budget of at least {MIN_BUDGET} bytes.")
    count, task = view.config.budget_lines, options.task[:MAX_TASK]
    visible = VisibleNotes(view, context, guard, run, view.config.holdback)
    folder = options.project or options.into
    place = place_of(Path(folder).absolute()) if folder else None
    blocks = choose_blocks(
        options.layers, guard, visible, Wanted(task, size, count, place, measure), options.moved
    )
    workflows = _workflows_to_try(view, options.input)
    # The frame has the largest counts that it could state, so the real one cannot be longer.
    frame = Section(
        view.sha,
        lines=["-"],
        left_out=10**7,
        cut_lines=10**7,
        blocks=[(block.role.heading, block.lines) for block in blocks],
        workflows=[(name, status) for name, status, _ in workflows] if options.tools else [],
        tools=options.tools,
        # A job with an input gets its copy later, when an agent starts.
        copied=options.into is not None or options.input is not None,
    )
    size -= measure(frame.render())
    count -= sum(len(block.lines) for block in blocks)
    choice = visible.choose(task, size, count, place, measure)
    chosen = dict.fromkeys(id for line in choice.lines for id in line.ids)
    held_back = [id for id in chosen if visible.holds_back(id)]
    lines = [line for line in choice.lines if not (held_back and set(line.ids) & set(held_back))]
    left_out = view.count(LIVE) - len({row for line in lines for row in line.rows})
    section = frame._replace(
        lines=[line.text for line in lines], left_out=left_out, cut_lines=choice.cut_lines
    )
    pin = Pin(
        run=run,
        seed=view.sha,
        section=section.render(),
        given=list(dict.fromkeys(id for line in lines for id in line.ids)),
        left_out=left_out,
        held_back=held_back,
        holdback=view.config.holdback,
        draw=run,
        rules=guard.scrub(options.rules) if options.rules.strip() else "",
        untrusted=options.untrusted,
        case_marks=guard.case_marks(),
        workflows=workflows,
        job=_job_digest(options) if task.strip() else None,
        started=time.time(),
    )
    return pin_layers(pin, blocks)


def _size(config: Config, options: StartOptions) -> tuple[int, Callable[[str], int]]:
    """Return the most that a section may hold, and how that is measured."""
    if not options.at_least:
        return config.budget if options.budget is None else options.budget, size_in_bytes
    size, measure = config.budget, size_in_bytes
    if size >= Config().budget:  # A person who lowers it wants less.
        size, measure = max(size, options.at_least + _FRAME_CHARACTERS), size_in_characters
    return min(size, options.budget or size), measure


def _job_digest(options: StartOptions) -> str:
    """Return a digest of the whole task and of the host's rules, which may say what to do."""
    return f"{text_digest(options.task).hex()}-{text_digest(options.rules).hex()[:12]}"


def _view_at(context: Context, view: View, ref: str | None) -> View:
    repo = context.repo
    if ref is None or (sha := repo.resolve(ref)) == view.sha:
        return view
    earlier = repo.view(sha)
    earlier.later_uses = view.ledger.uses_in(repo.objects.between([sha], view.sha))
    return earlier


def _workflows_to_try(view: View, input: Any) -> Sequence[tuple[str, str, str]]:
    if not (names := view.files.trials()):
        return ()
    return trial_files.workflows_to_try(view.files, names, input)


def _record_for_purge(context: Context, options: StartOptions, elsewhere: Path | None) -> None:
    """Record where each layer's text is about to be copied, so that a purge finds it."""
    private = context.repo.private
    remember_places(private, filter(None, [options.into, elsewhere]))
    if repos := [layer.repo for layer in options.layers.values()]:
        runs = [elsewhere or private / "runs"]
        for repo in repos:
            remember_places(repo.private, runs)
        remember_layers(private, [repo.root for repo in repos])


def _folder_of(context: Context, id: str, place: StrPath | None) -> RunFolder:
    folder = run_folder(context.repo, id, place)
    if not place and folder.lacks_journal() and _curated_seed(context.repo.view(), id):
        folder.remove()  # A crash cut its removal short, and it would pass for an open run.
    return folder


def _pin_of(folder: RunFolder, id: str) -> Pin | None:
    pin = folder.read_pin()
    if pin and pin.run != id:
        raise Invalid(f"{folder.path} belongs to run {pin.run}. Use another id or folder.")
    return pin


def _curated_seed(main: View, id: str) -> str | None:
    run = main.ledger.run(id)
    return (run.seed or run.sha) if run else None


def _earlier_seed(context: Context, main: View, id: str) -> str | None:
    """Return the commit that a curated run started from, if this store's history reaches it."""
    seed = _curated_seed(main, id)
    return seed if seed and main.has_commit(context.repo.current(seed)) else None
