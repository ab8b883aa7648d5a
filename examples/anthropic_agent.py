"""An agent on the Anthropic SDK that learns, with no framework.

It needs the `models` extra and ANTHROPIC_API_KEY.

python examples/anthropic_agent.py "How do I undo my last commit?"
"""

import sys

import anthropic

import hardwon

MODEL = "claude-haiku-4-5"
RULES = "You answer questions about git. Never suggest a force push."
MAX_TURNS = 10


def ask(task: str) -> str:
    messages = [{"role": "user", "content": task}]
    session = hardwon.Session("memory", task, rules=RULES, judge=f"anthropic:{MODEL}")
    with anthropic.Anthropic() as client, session:
        for _ in range(MAX_TURNS):
            reply = client.messages.create(
                model=MODEL,
                max_tokens=1024,
                system=f"{RULES}\n\n{session.section}",
                tools=session.tools("anthropic"),
                messages=messages,
            )
            calls = [block for block in reply.content if block.type == "tool_use"]
            if not calls:
                return "".join(block.text for block in reply.content if block.type == "text")
            results = []
            for call in calls:
                text, is_error = session.call(call.name, call.input)
                result = {"tool_use_id": call.id, "content": text, "is_error": is_error}
                results.append({"type": "tool_result", **result})
            messages.append({"role": "assistant", "content": reply.content})
            messages.append({"role": "user", "content": results})
        raise RuntimeError(f"No answer after {MAX_TURNS} turns.")


if __name__ == "__main__":
    print(ask(sys.argv[1])) if len(sys.argv) == 2 else sys.exit(__doc__)
