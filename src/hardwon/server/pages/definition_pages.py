"""The pages that list a server's agents, and make, show, edit and remove one."""

import json
import secrets
import shlex
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, get_args

from pydantic import ValidationError
from starlette.responses import Response

from hardwon.errors import HardwonError, Invalid
from hardwon.server.bodies import AgentInput, Definition, HarnessName
from hardwon.server.pages.figures import diagram
from hardwon.server.pages.request import Outdated, PageRequest, fingerprint
from hardwon.server.problems import Problem, fields_of, invalid
from hardwon.server.service import Service
from hardwon.workflows.canonical import pretty
from hardwon.workflows.document import load_workflow

_HARNESSES = get_args(HarnessName)
_TEXTS = ("id", "name", "description", "harness", "model")
_FIELDS = (*_TEXTS, "instructions", "workflow", "learning", "max_cost_usd", "note")
_SHAPES = {
    "id": "Use up to 64 letters, digits, '.', '_' and '-', and begin with a letter or a digit.",
    "model": "Write it as provider/id, with no spaces.",
}


class DefinitionPages:
    def __init__(self, service: Service) -> None:
        self._service = service

    def show_all(self, request: PageRequest, error: HardwonError | None = None) -> Response:
        settings, held = self._service.settings, {}
        listed = self._service.agents.list(50, request.cursor)
        # With remotes, each store would first be synced.
        for agent in () if settings.remote else listed.agents:
            with suppress(HardwonError):
                held[agent.agent_id] = self._service.stores.reading(agent.agent_id).held_count()
        stored = f"$(cat {shlex.quote(str(settings.data / '.token'))})"
        return request.render(
            "agents",
            error,
            listed=listed,
            held=held,
            fields=_typed(request) if error else _values(Definition(id="", name="", learning=True)),
            harnesses=_HARNESSES,
            nonce=secrets.token_hex(12),
            token="${HARDWON_TOKEN:-${AGENTRUN_TOKEN:?set the token}}"
            if settings.token
            else stored,
        )

    def create(self, request: PageRequest) -> Response:
        # A form that is sent twice makes one agent.
        key = fingerprint(dict(request.form)) if request.form.get("nonce") else None
        try:
            agent = self._service.agents.create(_input(request.form), key)
        except HardwonError as error:
            return self.show_all(request, error)
        to = request.root("agents", agent.agent_id, "runs")
        return request.redirect_with(f"Made {agent.definition.name}.", to)

    def show(self, request: PageRequest, error: HardwonError | None = None) -> Response:
        agent = self._service.agents.get(request.agent)
        definition, editing = agent.definition, bool(error) and request.form.get("do") == "edit"
        steps = None
        with suppress(HardwonError):  # Its document is shown in any case.
            steps = diagram(load_workflow(definition.workflow)) if definition.workflow else None
        return request.render(
            "definition",
            error,
            agent=agent,
            saved=_values(definition),
            fields=_typed(request) if editing else _values(definition),
            editing=editing,
            harnesses=_HARNESSES,
            diagram=steps,
            warnings=self._service.warnings(definition),
            revisions=self._service.agents.revisions(request.agent, 20, request.number("cursor")),
        )

    def act(self, request: PageRequest) -> Response:
        change = request.action({"edit": self._edit, "use": self._use, "remove": self._remove})
        try:
            revision = str(self._service.agents.row(request.agent).current)
            if not request.has_seen(revision):
                raise Outdated("This agent changed meanwhile, so nothing was done. Look again.")
            return change(request, revision)
        except HardwonError as error:
            return self.show(request, error)

    def _edit(self, request: PageRequest, seen: str) -> Response:
        now = self._service.agents.edit(request.agent, _input(request.form), seen).revision
        message = "Nothing had changed." if str(now) == seen else f"Saved as revision {now}."
        return request.redirect_with(message, request.here(cursor=None))

    def _use(self, request: PageRequest, seen: str) -> Response:
        wanted = request.form.get("revision", "")
        number = int(wanted) if wanted.isdecimal() and len(wanted) < 8 else 0
        self._service.agents.make_current(request.agent, number, seen)
        return request.redirect_with(f"New runs use revision {number}.", request.here())

    def _remove(self, request: PageRequest, seen: str) -> Response:
        self._service.deletion.remove_agent(request.agent)
        return request.redirect_with(f"Removed {request.agent}. Its notes stay.", request.root())


def json_object(text: str, what: str) -> dict[str, Any]:
    """Parse what a person typed as a JSON object. The error never repeats it."""
    where = ""
    try:
        if isinstance(value := json.loads(text.lstrip("\ufeff")), dict):
            return value
    except json.JSONDecodeError as error:
        where = f" Look at line {error.lineno}, column {error.colno}."
    except (ValueError, RecursionError):
        pass
    raise Invalid(f'{what} must be a JSON object, such as {{"id": 7}}.{where}')


def dollars(text: str) -> float | None:
    try:
        return float(text.strip().removeprefix("$")) if text.strip() else None
    except ValueError:
        raise Invalid("A spending cap is a number of US dollars, such as 0.50.") from None


def as_invalid(error: ValidationError) -> Problem:
    """Name the form's fields, and say in words what a pattern asks for."""
    faults = [{**each, "loc": ("form", *each["loc"][-1:])} for each in error.errors()]
    return invalid(
        *(f._replace(message=_SHAPES.get(f.field, f.message)) for f in fields_of(faults))
    )


def _input(form: Mapping[str, str]) -> AgentInput:
    given: dict[str, Any] = {name: text for name in _TEXTS if (text := form.get(name, "").strip())}
    given["max_cost_usd"] = dollars(form.get("max_cost_usd", "")) or 0
    if form.get("instructions", "").strip():
        given |= {"instructions": form["instructions"], "learning": "learning" in form}
    if form.get("workflow", "").strip():
        given["workflow"] = json_object(form["workflow"], "A workflow")
    try:
        return AgentInput.model_validate({"definition": given, "note": form.get("note") or None})
    except ValidationError as error:
        raise as_invalid(error) from None


def _values(definition: Definition) -> dict[str, str]:
    """Return a definition as the texts of its form's fields."""
    values = {name: str(getattr(definition, name, None) or "") for name in _FIELDS}
    return values | {"workflow": pretty(definition.workflow) if definition.workflow else ""}


def _typed(request: PageRequest) -> dict[str, str]:
    return {name: request.typed(name) for name in _FIELDS}
