"""The pages that show saved workflows: their steps, revisions and uses."""

from starlette.responses import Response

from hardwon.api import Store
from hardwon.curation.trials import Standing
from hardwon.errors import HardwonError, Missing
from hardwon.server.pages.figures import diagram
from hardwon.server.pages.render import redirect
from hardwon.server.pages.request import Outdated, PageRequest, fingerprint
from hardwon.server.pages.review_pages import workflow_name
from hardwon.store.review_queue import Held
from hardwon.workflows.canonical import compact, pretty
from hardwon.workflows.trial_files import Check


def show_all(request: PageRequest) -> Response:
    order = ("active", "trial", "demoted")
    standings = sorted(request.store.workflows(), key=lambda each: order.index(each.status))
    return request.render("workflows", standings=standings, held=_held(request.store))


def show(request: PageRequest, error: HardwonError | None = None) -> Response:
    store = request.store
    held = [entry for name, entry in _held(store) if name == request.name]
    try:
        standing = _find(store, request.name)
    except Missing:
        if not held:
            raise
        return redirect(request.url("review", id=held[0].id))
    trial = standing.trial
    shown = trial.revision(request.query.get("revision", "")) or trial.live or trial.last_demoted
    workflow = store.workflow_revision(standing.name, shown.sha256) if shown else None
    return request.render(
        "workflow",
        error,
        standing=standing,
        seen=_seen(standing),
        checks=[_check_text(check) for check in trial.when],
        held=held,
        shown=shown,
        diagram=workflow and diagram(workflow),
        document=workflow and pretty(workflow.document),
    )


def act(request: PageRequest) -> Response:
    change = request.action({"demote": Store.demote, "restore": Store.restore_workflow})
    try:
        with request.changing() as store:
            if _seen(_find(store, request.name)) != request.form.get("seen"):
                raise Outdated("Its revisions changed meanwhile, so nothing was done.")
            item = change(store, request.name)
    except HardwonError as error:
        return show(request, error)
    return request.redirect_with(item.text or "Done.", request.here(revision=None))


def _held(store: Store) -> list[tuple[str, Held]]:
    return [(workflow_name(entry), entry) for entry in store.held() if entry.kind == "workflow"]


def _find(store: Store, name: str) -> Standing:
    for standing in store.workflows():
        if standing.name == name:
            return standing
    raise Missing("No saved workflow has that name.")


def _seen(standing: Standing) -> str:
    revisions = (standing.trial.live, standing.trial.last_demoted)
    return fingerprint([each and (each.sha256, each.status) for each in revisions])


def _check_text(check: Check) -> str:
    text = f"{check.pointer} {check.op}"
    return text if check.op == "exists" else f"{text} {compact(check.value)}"
