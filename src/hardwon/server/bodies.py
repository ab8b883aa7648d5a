"""The bodies of requests and replies, from which the OpenAPI document is generated."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator
from pydantic_core import PydanticCustomError

from hardwon.harnesses.registry import SERVER_DEFAULT, profiles

AGENT_ID = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$"
RUN_ID = r"^run_[0-9a-f]{24}$"
MAX_DEPTH = 128
LEARNING: dict[str, Any] = {"x-contract": "learning/1"}

Kind = Literal["agentic", "workflow"]
Status = Literal["queued", "working", "input_required", "completed", "failed", "cancelled"]
if TYPE_CHECKING:
    HarnessName = str
else:
    HarnessName = Literal[tuple(each.api_name for each in profiles() if each.on_server)]


def _portable(value: dict[str, Any]) -> dict[str, Any]:
    """Refuse JSON that Python can parse and a reply could not carry."""
    level: list[Any] = [value]
    for _ in range(MAX_DEPTH):
        inner = (each.values() if isinstance(each, dict) else each for each in level)
        level = [item for items in inner for item in items if isinstance(item, dict | list)]
    if level:
        raise ValueError(f"It may be nested {MAX_DEPTH} deep at most")
    try:
        json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
    except ValueError:
        raise ValueError("It may not hold NaN, Infinity or half a surrogate pair") from None
    return value


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("It may not be blank")
    return text


def _unsupported(advice: str, *usual: Any) -> AfterValidator:
    """Validate a field of the API contract that must be empty, or ask for what is `usual` here."""

    def check(value: Any) -> Any:
        if value not in (None, [], {}, *usual):
            raise PydanticCustomError("unsupported", "{why}", {"why": advice})
        return value

    return AfterValidator(check)


def _fixed(advice: str, *usual: Any) -> Any:
    """Declare such a field, which is never stored."""
    field: Any = Field(default=None, exclude=True, description=advice)
    field.metadata.append(_unsupported(advice, *usual))
    return field


def _number_in(value: Any) -> Any:
    """AgentRun's clients send a revision as a string."""
    return int(value) if isinstance(value, str) and value.isdecimal() and len(value) < 11 else value


_SOFT_CAP = "A cap is checked between model calls, so the last call can pass it."
_NO_EFFORT = "A run thinks as hard as its harness's settings say."
_NO_SCHEMA = "Only a workflow has schemas here. Give them in its document."
_NO_TOOLS = "This server takes no list of tools. A run has those of its harness and its sandbox."
_NO_SKILLS = "This server takes no skills. Put what they say in the instructions."

Object = Annotated[dict[str, Any], AfterValidator(_portable)]
NonBlank = Annotated[str, Field(min_length=1), AfterValidator(_not_blank)]
ShortText = Annotated[str, Field(max_length=2000)]
Number = Annotated[int, Field(ge=1, le=2**31 - 1), BeforeValidator(_number_in)]
Dollars = Annotated[float, Field(ge=0, le=1_000_000, allow_inf_nan=False)]
NoSkills = Annotated[list[Any] | dict[str, Any] | None, _unsupported(_NO_SKILLS)]


class RequestBody(BaseModel):
    """The base of request bodies: strict types, and no unknown fields."""

    model_config = ConfigDict(extra="forbid", strict=True)


class DefinitionInput(RequestBody):
    """Give `instructions` or `workflow`. An edit keeps the harness, learning and cap it omits."""

    id: Annotated[str, Field(pattern=AGENT_ID)] | None = None
    name: Annotated[NonBlank, Field(max_length=200)] | None = Field(
        None, description="Required for a new agent. It never changes."
    )
    description: ShortText | None = None
    instructions: NonBlank | None = None
    workflow: Object | None = None
    harness: HarnessName | None = None
    model: Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._:/@\[\]-]{0,199}$")] | None = (
        Field(None, description="provider/id")
    )
    learning: bool | None = Field(
        None, description="Off unless true. Agentic definitions only.", json_schema_extra=LEARNING
    )
    max_cost_usd: Dollars | None = Field(
        default=None,
        exclude_if=lambda cap: cap is None,
        description="The default spending cap of its runs. 0 clears it.",
    )
    skills: NoSkills = Field(default=None, exclude=True, description=_NO_SKILLS)
    version: ShortText | int | None = Field(
        default=None,
        exclude=True,
        description="Ignored, so that a definition can be sent back as read.",
    )
    tools: Annotated[list[Any] | None, _unsupported(_NO_TOOLS)] = Field(
        default=None, description=_NO_TOOLS
    )
    tool_settings: Any = _fixed(_NO_TOOLS)
    input_schema: Any = _fixed(_NO_SCHEMA)
    output_schema: Any = _fixed(_NO_SCHEMA)
    thinking: Any = _fixed(_NO_EFFORT)
    cap_mode: Any = _fixed(_SOFT_CAP, "expected")
    approvals: Any = _fixed("A run never waits for a person.", "never")
    place: Any = _fixed("The server's --sandbox says where runs work.", {"mode": "runner"})
    computer: Any = _fixed("This server lends no computer.", {"kind": "none"})


class AgentInput(RequestBody):
    definition: DefinitionInput
    skills: NoSkills = Field(default=None, description=_NO_SKILLS)
    note: ShortText | None = None


class EditInput(AgentInput):
    """As for a new agent, or the definition alone."""

    @model_validator(mode="before")
    @classmethod
    def _wrapped(cls, body: Any) -> Any:
        return {"definition": body} if isinstance(body, dict) and "definition" not in body else body


class CurrentInput(RequestBody):
    revision: Number


class RunInput(RequestBody):
    input: Object = Field(
        description="For an agent, `content` and optionally `data`; for a workflow, its input.",
        examples=[{"content": "Triage the new issues."}],
    )
    revision: Number | None = None
    timeout_s: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    max_cost_usd: Dollars | None = Field(
        default=None, description="The run's spending cap, in place of its agent's. 0 is none."
    )
    cap_mode: Any = _fixed(_SOFT_CAP, "expected")
    effort: Any = _fixed(_NO_EFFORT)
    file_ids: Any = _fixed("This server takes no uploads. Put the text in the input.")
    quote_id: Any = _fixed("This server gives no quotes. Use max_cost_usd.")


class Task(RequestBody):
    """An agentic run's input. With `data`, a proven workflow may do the job."""

    content: NonBlank
    data: dict[str, Any] | None = None


def _optional(**options: Any) -> Any:
    """Declare a field that a reply leaves out when it has no value."""
    return Field(None, exclude_if=lambda value: value is None, **options)


class Definition(BaseModel):
    id: str
    name: str
    version: str = ""
    description: str | None = _optional()
    instructions: str | None = _optional()
    workflow: dict[str, Any] | None = _optional()
    harness: HarnessName = SERVER_DEFAULT
    model: str | None = _optional()
    learning: bool | None = _optional(json_schema_extra=LEARNING)
    max_cost_usd: float | None = _optional()

    @property
    def kind(self) -> Kind:
        return "agentic" if self.workflow is None else "workflow"


class RunCounts(BaseModel):
    count: int
    live: int


class Agent(BaseModel):
    agent_id: str
    definition: Definition
    kind: Kind
    revision: int
    revisions: int
    runs: RunCounts
    created_at: str
    updated_at: str
    warnings: list[str] | None = _optional()


class Revision(BaseModel):
    revision: int
    version: str
    parent: int | None
    kind: Kind
    current: bool
    note: str | None
    created_at: str
    definition: Definition


class Learning(BaseModel):
    """What became of a run's learning. A run that notes nothing stays `seeded`."""

    state: Literal["seeded", "dropped", "proposed", "merged"]
    reason: str | None = None
    detail: str | None = None
    at: str
    seed: str | None = Field(None, description="The commit that the run read.")
    pending: bool = Field(False, description="Whether curation is still to come.")
    proposal: str | None = None
    commit: str | None = Field(None, description="The commit that curated the run.")
    result: dict[str, int] | None = Field(None, description="How many were accepted, held, ...")

    @property
    def is_recorded(self) -> bool:
        """Whether the agent's store knows of the run."""
        return self.proposal not in (None, "refused")


class Cost(BaseModel):
    usd: float | None = None
    input_tokens: int = 0
    output_tokens: int = 0


class Failure(BaseModel):
    code: str
    message: str


class Result(BaseModel):
    output: Any = None
    final_answer: str | None = None
    served_by: str | None = _optional(description="The saved workflow that did the job.")


class RunSummary(BaseModel):
    run_id: str
    agent_id: str
    agent_version: str
    revision: int
    kind: Kind
    status: Status
    state: Literal["working", "waiting", "idle"]
    title: str
    created_at: str
    updated_at: str
    ended_at: str | None
    error: Failure | None
    cost: Cost
    learning: Learning | None = Field(json_schema_extra=LEARNING)


class Run(RunSummary):
    result: Result | None
    poll_after_ms: int = 1000


class Cancellation(BaseModel):
    run_id: str
    cancel_requested: bool
    already_terminal: bool
    status: Status


class Row(BaseModel):
    id: str
    seq: int
    at: str
    kind: Literal[
        "user_message", "text_block", "tool_use", "tool_result", "final_answer", "error", "notice"
    ]
    summary: str
    text: str
    truncated: bool = False
    tool: str | None = _optional()
    call_id: str | None = _optional()
    is_error: bool | None = _optional()


class TimelinePage(BaseModel):
    """Rows are only ever added, so `reset` is false and `drop` is empty."""

    run_id: str
    status: Status
    state: str
    reset: bool = False
    rows: list[Row]
    drop: list[str] = []
    next_after: int
    unchanged: bool
    has_more: bool
    final: bool
    cost: Cost


class AgentList(BaseModel):
    agents: list[Agent]
    next_cursor: str | None


class RevisionList(BaseModel):
    revisions: list[Revision]
    next_cursor: str | None


class RunList(BaseModel):
    runs: list[RunSummary]
    next_cursor: str | None


def next_cursor(found: Sequence[object], limit: int, field: str) -> str | None:
    """Return where the next page starts, given up to `limit + 1` items ordered by `field`."""
    return str(getattr(found[limit - 1], field)) if len(found) > limit else None
