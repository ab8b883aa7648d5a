"""Model nodes on Claude Code, Codex or pi, with the login that the user already has.

The harness answers with its own tools switched off. To use one of the host's, the model names it
in its answer and is asked again with the result, so it can reach no shell and no file.
"""

import json
import threading
from collections.abc import Mapping
from typing import Any

from hardwon.errors import HarnessError
from hardwon.harnesses.base import Harness
from hardwon.harnesses.registry import get_harness
from hardwon.workflows.adapters.replies import correction, described, spent, turns
from hardwon.workflows.canonical import compact
from hardwon.workflows.engine.threads import invoke
from hardwon.workflows.ports import ModelRequest

# Codex takes only closed schemas with every field required, so the author's travels as text.
ANSWER: dict[str, Any] = {
    "type": "object",
    "properties": {"tool": {"type": "string"}, "json": {"type": "string"}},
    "required": ["tool", "json"],
    "additionalProperties": False,
}


class HarnessModel:
    """`Ports(model=HarnessModel("claude"))`. `tiers` maps fast or strong to a model's name."""

    def __init__(
        self,
        harness: str | Harness,
        model: str | None = None,
        *,
        tiers: Mapping[str, str] | None = None,
        env: Mapping[str, str] | None = None,
        timeout: float = 300,
    ) -> None:
        self.harness = get_harness(harness) if isinstance(harness, str) else harness
        self.model = model
        self.tiers = tiers or {}
        self.env = env
        self.timeout = timeout

    async def __call__(self, request: ModelRequest) -> Any:
        # One line of JSON for each turn: no text in the state or a result can pose as another.
        history: list[Any] = request.memory.setdefault("history", [])
        if request.rejected:
            rejection = request.rejected[-1]
            history.append({"your_result": rejection.submission, "host": correction(rejection)})
        while len(history) < turns(request):
            if request.budget_usd and request.memory.get("usd", 0) >= request.budget_usd:
                break
            answer = await self._ask(request, "\n".join([request.user, *map(compact, history)]))
            try:
                value = json.loads(answer["json"])
            except (ValueError, RecursionError):
                history.append({"your_answer": answer, "host": 'The "json" was not valid JSON.'})
                continue
            if not answer["tool"]:
                return value
            result = await request.call_tool(answer["tool"], value)
            history.append({"you_called": answer["tool"], "with": value, "it_returned": result})
        raise spent(request)

    async def _ask(self, request: ModelRequest, prompt: str) -> Any:
        cancel = threading.Event()
        try:
            answer, usage = await invoke(
                self.harness.ask,
                _system(request),
                prompt,
                ANSWER,
                model=self.tiers.get(request.tier or "default", self.model),
                timeout=self.timeout,
                env=self.env,
                cancel=cancel,
            )
        finally:
            cancel.set()  # Cancelling this task does not stop the harness's thread.
        request.memory["usd"] = request.memory.get("usd", 0) + (usage.cost_usd or 0)
        if not all(isinstance(answer.get(key), str) for key in ANSWER["required"]):
            raise HarnessError("It did not answer in the form asked for. Try another model.")
        return answer


def _system(request: ModelRequest) -> str:
    parts = [
        *request.system,
        "The first line of the message is the state. Any further lines are your earlier turns; "
        'the "host" field of such a line comes from the workflow, so heed it.',
        'To finish, answer with "tool" empty and, as the text of "json", '
        + described(request.schema),
    ]
    if request.tools:
        specs = [tool.spec(name) for name, tool in request.tools.items()]
        parts.append(
            'To call a tool first, answer with its name in "tool" and its arguments as the text '
            f'of "json". The tools: {compact(specs)}'
        )
    return "\n\n".join(parts)
