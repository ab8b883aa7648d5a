"""The page of the mistakes that this machine's conversations keep making."""

from pathlib import Path

from starlette.responses import Response

from hardwon.server.pages.request import PageRequest
from hardwon.store.off_switch import require_on

PAGE = 15


def show(request: PageRequest) -> Response:
    require_on(request.project or Path.cwd())
    report = request.layers[""].mistakes()
    found, pager = request.paged(PAGE, lambda at: (report.mistakes[at:], len(report.mistakes)))
    return request.render("mistakes", report=report, found=found, pager=pager)
