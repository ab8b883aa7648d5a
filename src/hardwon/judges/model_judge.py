"""A judge on any pydantic-ai model. Importing this needs the `models` extra."""

import asyncio
import hashlib
import json
import re
from typing import Any, cast

from pydantic_ai import exceptions
from pydantic_ai.direct import model_request
from pydantic_ai.messages import ModelRequest, ModelResponse
from pydantic_ai.models import Model, ModelRequestParameters, infer_model
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from hardwon.errors import Invalid, Missing
from hardwon.judges.base import malformed_answer, timed_out
from hardwon.judges.remote_judge import Overflow, Prompt, PromptedJudge
from hardwon.platform.event_loop import event_loop


class ModelJudge(PromptedJudge):
    def __init__(self, model: str | Model, timeout: float) -> None:
        super().__init__(model if isinstance(model, str) else model.model_id, timeout)
        self._model = load_model(model)
        # An object can be anything under any name, a scripted model included.
        self.stable = isinstance(model, str)
        # Local servers make a grammar of the schema, which costs their cache nothing.
        self.keyed = self._model.system == "ollama" or self.name.startswith("openai-chat:")

    def complete(self, prompt: Prompt) -> tuple[object, int, int]:
        request = asyncio.run_coroutine_threadsafe(self._request(prompt), event_loop())
        try:
            response = request.result(self.timeout)
        except Exception as error:
            raise self._explain(error, prompt) from None
        finally:
            request.cancel()
        usage = response.usage
        if self._model.system == "ollama" and _was_cut(prompt, usage.input_tokens):
            raise Overflow(prompt.size)
        return self._read(response), usage.input_tokens, usage.output_tokens

    async def _request(self, prompt: Prompt) -> ModelResponse:
        async with self._model:
            return await model_request(
                self._model,
                [ModelRequest.user_text_prompt(prompt.user, instructions=prompt.system)],
                model_settings=self._settings(prompt),
                model_request_parameters=_output(self._model, prompt.schema),
            )

    def _settings(self, prompt: Prompt) -> ModelSettings:
        """Have the schema and the system text cached, and not the notes, which never come again."""
        wanted: dict[str, Any] = {"cache": {"messages": False}}
        if self._model.system == "openai" and not self.keyed:
            # OpenAI sends requests with one key to the machines that hold their prefix.
            digest = hashlib.sha256(prompt.system.encode(errors="replace")).hexdigest()
            wanted["openai_prompt_cache_key"] = digest[:16]
        own = self._model.settings or {}
        return cast(ModelSettings, {**wanted, **own, "timeout": self.timeout})

    def _read(self, response: ModelResponse) -> object:
        """Parse the JSON of the one tool call, or of the text, which may be in a code fence."""
        replies = [call.args_as_json_str() for call in response.tool_calls] or [response.text or ""]
        try:
            [reply] = replies
            bare = re.sub(r"\A```(json)?|```\Z", "", reply.strip())
            return json.loads(bare, object_pairs_hook=_once_each)
        except (ValueError, RecursionError):
            problem = "its reply is not one JSON object with each key once"
            if response.finish_reason == "length":
                problem = "its reply was cut off at the model's length limit"
            raise malformed_answer(self.name, problem) from None

    def _explain(self, error: Exception, prompt: Prompt) -> Exception:
        match error:
            case exceptions.ModelContextWindowExceededError():
                return Overflow(prompt.size)
            case TimeoutError() | exceptions.ModelTimeoutError() | exceptions.ModelRequestTimeout():
                return timed_out(self.name, self.timeout)
            case exceptions.ModelHTTPError():
                return self.http_failure(error.status_code)
            case exceptions.ModelConnectionError():
                return self.failure("could not be reached", "Check the network and its URL")
        return self.failure(f"failed with {type(error).__name__}", "Try again, or another judge")


def load_model(model: str | Model) -> Model:
    try:
        return infer_model(model)
    except ImportError as error:
        raise Missing(f"The model's provider is not installed. {error}") from None
    except ValueError:
        raise Invalid(
            "The model cannot be set up. Check its name and its provider's URL."
        ) from None
    except exceptions.UserError as error:
        if str(error).startswith("Unknown model"):
            raise Invalid(
                "pydantic-ai knows no such provider. Name a model as anthropic:NAME, "
                "openai:NAME or ollama:NAME, or use a harness such as claude."
            ) from None
        wanted = re.search(r"\b[A-Z]+(_[A-Z]+)+\b", str(error))
        remedy = f"Set {wanted[0]}." if wanted else str(error)
        raise Missing(f"The model's provider is not set up. {remedy}") from None


def _output(model: Model, schema: dict[str, Any]) -> ModelRequestParameters:
    # Small models keep to a form only when the decoder forces it. Claude needs no forcing, and
    # its API refuses a strict schema beyond a size that it does not state.
    output = OutputObjectDefinition(schema, name="answer")
    if model.profile.get("supports_json_schema_output") and "claude" not in model.model_name:
        return ModelRequestParameters(output_mode="native", output_object=output)
    return ModelRequestParameters(
        output_mode="auto",
        output_object=output,
        output_tools=[ToolDefinition(name="answer", parameters_json_schema=schema, kind="output")],
    )


def _was_cut(prompt: Prompt, tokens_read: int) -> bool:
    """Return whether Ollama dropped part of a long prompt, which it does without saying so.

    Its default window is 4,096 tokens, and real text has fewer than 6 characters to a token.
    """
    return 2000 <= tokens_read < (len(prompt.system) + len(prompt.user)) / 6


def _once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        raise ValueError("a key is repeated")
    return found
