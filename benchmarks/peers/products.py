"""Install each memory product for Claude Code, set it up in a home, and play its model.

`download` uses the network, and keeps what it gets under .tools/peers. All else runs without it.
"""

import itertools
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import psutil

from hardwon.search.model_files import REPOSITORY, REVISION
from tests.support.judging import judged_by
from tests.support.needs import ROOT
from tests.support.reflecting import cite
from tests.support.scripted import Answer, Call

TOOLS = (ROOT / ".tools" / "peers").resolve()
# What the product's model or its agent saves, and a later conversation must be given.
MEMORY = "Build the marmalade target before the integration tests"
DRAFT = "Run the linter before the tests"
FILLER = "The work changed one package, and its tests passed after the second try. "


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    if done.returncode:
        sys.exit(f"{command[0]} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return done.stdout.strip()


class Bare:
    """Claude Code alone. A product overrides what differs."""

    title = "No memory"
    packages = ()
    options = ()
    tool = "Bash"
    remembers = False

    def download(self):
        """Fetch all that `set_up` and the conversations will need."""

    def set_up(self, home):
        """Install into the home, from the project's folder."""

    def own_calls(self):
        """Return what the agent does in each conversation only because the product is there."""
        return []

    def answer(self, asked):
        """Answer a request that is not the agent's."""
        return "Done."

    def rest(self):
        """Do what some idle minutes between two conversations would."""

    def check(self, steps):
        """Fail unless the product's parts did their work, in conversations of these steps."""


class Hardwon(Bare):
    title = "hardwon"
    tool = "__learn"
    remembers = True

    def __init__(self):
        self._numbers, self._reflected = itertools.count(), False

    def set_up(self, home):
        run(sys.executable, "-m", "hardwon", "install", "claude", "--reflect", "--yes")

    def own_calls(self):
        text = f"{MEMORY}, with {next(self._numbers) + 2} jobs at most, or they use a stale binary."
        return [Call("learn", {"type": "lesson", "text": text})]

    def answer(self, asked):
        return judged_by(otherwise=self._write)(asked)

    def _write(self, asked):
        if (start := asked.prompt.find('{"episodes":')) < 0:
            return "Done."
        episodes = json.JSONDecoder().raw_decode(asked.prompt, start)[0]["episodes"]
        self._reflected = True
        text = f"{DRAFT}, and allow it {next(self._numbers) + 2} minutes."
        return Answer({"notes": [cite(episodes[:1], text, errors=[], commands=[], paths=[])]})

    def check(self, steps):
        run(sys.executable, "-m", "hardwon", "doctor")
        assert not self._reflected or DRAFT in run(sys.executable, "-m", "hardwon", "list")


class FromNpm(Bare):
    def __init__(self):
        self.folder = TOOLS / self.title
        self.modules = self.folder / "node_modules"

    def variables(self):
        return {
            "npm_config_cache": str(self.folder / "npm-cache"),
            "npm_config_update_notifier": "false",
            "DO_NOT_TRACK": "1",
        }

    def download(self):
        stamp = self.folder / "installed"
        if stamp.exists() and json.loads(stamp.read_text())["packages"] == list(self.packages):
            return
        print(f"Installing {self.title}", file=sys.stderr)
        env = os.environ | self.variables()
        run("npm", "install", "--no-audit", "--prefix", self.folder, *self.packages, env=env)
        self.fill_caches(env)
        registry = run("npm", "config", "get", "registry")  # npm's cache is keyed by it.
        stamp.write_text(json.dumps({"packages": self.packages, "registry": registry}))

    def fill_caches(self, env):
        raise NotImplementedError

    def set_up(self, home):
        registry = json.loads((self.folder / "installed").read_text())["registry"]
        os.environ.update(self.variables(), npm_config_offline="true", npm_config_registry=registry)


class ClaudeMem(FromNpm):
    """With its own installer, the person's Anthropic account as its provider, and Chroma."""

    title = "claude-mem"
    packages = ("claude-mem@13.25.3", "bun@1.5.0")
    tool = "__search"
    remembers = True
    python = "{}.{}".format(*sys.version_info)

    def __init__(self):
        super().__init__()
        self._seen = itertools.count()

    def variables(self):
        programs = [str(self.modules / ".bin"), os.path.dirname(sys.executable), os.environ["PATH"]]
        return super().variables() | {
            "PATH": os.pathsep.join(programs),
            "BUN_INSTALL_CACHE_DIR": str(self.folder / "bun-cache"),
            "UV_CACHE_DIR": str(self.folder / "uv-cache"),
            "UV_CONSTRAINT": str(self.folder / "constraints.txt"),
            "UV_COMPILE_BYTECODE": "1",
        }

    def fill_caches(self, env):
        from huggingface_hub import hf_hub_download

        plugin = shutil.copytree(self.modules / "claude-mem", self.folder / "copy") / "plugin"
        run("bun", "install", "--frozen-lockfile", "--ignore-scripts", cwd=plugin, env=env)
        shutil.rmtree(plugin.parent)
        # The MCP SDK that chroma-mcp pins does not load with a newer pydantic.
        (self.folder / "constraints.txt").write_text("pydantic<2.13\n")
        needs = [
            "--with",
            "onnxruntime>=1.20",
            "--with",
            "protobuf<7",
            "--from",
            "chroma-mcp==0.2.6",
        ]
        run("uvx", "--python", self.python, *needs, "chroma-mcp", "--help", env=env)
        # Chroma would fetch this same model from a bucket of its own, on first use.
        small = ("config.json", "special_tokens_map.json", "tokenizer_config.json", "vocab.txt")
        model = self.folder / "model"
        for name in ("onnx/model.onnx", "tokenizer.json", *small):
            path = Path(hf_hub_download(REPOSITORY, name, revision=REVISION, local_dir=model))
            path.replace(model / path.name)

    def set_up(self, home):
        super().set_up(home)
        os.environ.update(UV_OFFLINE="1", CLAUDE_MEM_PYTHON_VERSION=self.python)
        (model := home / ".cache/chroma/onnx_models/all-MiniLM-L6-v2").mkdir(parents=True)
        (model / "onnx").symlink_to(self.folder / "model")
        run(
            "claude-mem",
            "install",
            "--ide",
            "claude-code",
            "--provider",
            "claude",
            "--no-auto-start",
        )
        names = ("ANTHROPIC_BASE_URL", "ANTHROPIC_AUTH_TOKEN")
        (home / ".claude-mem/.env").write_text("".join(f"{n}={os.environ[n]}\n" for n in names))
        # Claude Code would fetch the plugin's catalogue from GitHub.
        [market] = home.glob(".claude/plugins/marketplaces/*")
        listed = [{"name": self.title, "source": "./plugin"}]
        catalogue = {"name": market.name, "owner": {"name": market.name}, "plugins": listed}
        (market / ".claude-plugin").mkdir()
        (market / ".claude-plugin/marketplace.json").write_text(json.dumps(catalogue))

    def answer(self, asked):
        """Sum up each turn, and record one call in four."""
        last = next(text for role, text in reversed(asked.messages) if role == "user")
        if "<summary>" in last:
            fields = ("request", "investigated", "learned", "completed", "next_steps")
            return f"<summary>{''.join(f'<{tag}>{FILLER}</{tag}>' for tag in fields)}</summary>"
        if "<outcome>" not in last or (number := next(self._seen)) % 4:
            return '<skip_summary reason="noise" />'
        fields = {
            "type": "discovery",
            "title": f"{MEMORY} ({number})",
            "facts": f"<fact>{FILLER}</fact>",
            "narrative": 3 * FILLER,
            "concepts": "<concept>how-it-works</concept>",
        }
        body = "".join(f"<{tag}>{text}</{tag}>" for tag, text in fields.items())
        return f"<observation>{body}</observation>"

    def rest(self):
        """End its observer, as three idle minutes would. A third one would wait for that."""
        for each in psutil.process_iter(["name", "environ"]):
            home = (each.info["environ"] or {}).get("HOME")
            if each.info["name"] == "claude" and home == os.environ["HOME"]:
                each.terminate()

    def check(self, steps):
        seen, calls = (
            next(self._seen),
            sum(not step.failed for step in steps),
        )  # It hooks no others.
        assert seen >= calls, f"Its model was shown {seen} of {calls} calls."
        # No word of this is in the memory, so only Chroma can find it.
        assert MEMORY in run("claude-mem", "search", "compiling fruit jam"), "Chroma found nothing."


class AgentMemory(FromNpm):
    """Its hooks and its tool server alone, so each figure is the least that it could be.

    Its server needs the iii engine, a binary that comes from GitHub or Docker Hub and from no
    package registry. Without it each hook's request is refused at once, and nothing is stored.
    """

    title = "agentmemory"
    packages = ("@agentmemory/agentmemory@0.9.29",)
    tool = "__memory_save"

    def variables(self):
        # Only its server loads the optional packages.
        return super().variables() | {"npm_config_omit": "optional"}

    @property
    def options(self):
        return ("--plugin-dir", str(self.modules / "@agentmemory/agentmemory/plugin"))

    def fill_caches(self, env):
        run("npm", "exec", "--yes", "--package", "@agentmemory/mcp", "--", "true", env=env)


PRODUCTS = {
    "bare": Bare,
    "hardwon": Hardwon,
    "claude-mem": ClaudeMem,
    "agentmemory": AgentMemory,
}
