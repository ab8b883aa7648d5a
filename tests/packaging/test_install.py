"""Install as a user would, outside the checkout, and do the main job and each extra's own.

These fetch packages, so they run in CI and with PACKAGING=1. Each install is a new environment.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
import zipfile
from functools import cache
from pathlib import Path

import httpx
import pytest
from uv import find_uv_bin

from hardwon.toolkit import QUESTIONS
from tests.support import flows, services
from tests.support.embedding import model_folder
from tests.support.harness import KEY
from tests.support.judging import judged_by
from tests.support.needs import ROOT
from tests.support.scripted import ScriptedModel
from tests.support.stores import git

pytestmark = pytest.mark.skipif(
    not (os.environ.get("CI") or os.environ.get("PACKAGING")),
    reason="it installs packages; ask for it with PACKAGING=1",
)

# From before each test gets a throw-away home, so that uv keeps its cache and its settings.
DEVELOPER = dict(os.environ)
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
EXTRAS = list(PROJECT["optional-dependencies"])
FACT = "The registry in Köln allows one request a second."
DOUBLING = flows.flow(flows.node("code", "twice", code="s => s.n * 2"), path="twice")


def uv(*arguments):
    done = subprocess.run([find_uv_bin(), *arguments], env=DEVELOPER, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """A repository of the checkout's files as they are now, committed or not."""
    path = tmp_path_factory.mktemp("clone")
    for name in git(ROOT, "ls-files", "-z", "-co", "--exclude-standard").split("\0"):
        if (ROOT / name).is_file():
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, path / name)
    git(path, "init", "-q")
    git(path, "add", "-A")
    git(path, "-c", "user.name=Test", "-c", "user.email=test@example.com", "commit", "-qm", "All")
    return path


@pytest.fixture(scope="module")
def wheel(clone, tmp_path_factory):
    """Built from the source archive, so that this is checked too."""
    uv("build", "--python", sys.executable, "--out-dir", out := tmp_path_factory.mktemp("d"), clone)
    return next(out.glob("*.whl"))


@pytest.fixture(scope="module")
def install(clone, wheel, tmp_path_factory):
    folder = tmp_path_factory.mktemp("installs")

    @cache
    def install(source, extra):
        venv = folder / f"{source} é {extra}"
        url = wheel.as_uri() if source == "wheel" else f"git+{clone.as_uri()}"
        uv("venv", "--python", sys.executable, venv)
        uv(
            "pip",
            "install",
            "-p",
            venv,
            "-c",
            ROOT / "requirements.lock",
            f"hardwon[{extra}]@{url}",
        )
        return venv

    yield install
    shutil.rmtree(folder)


class User:
    def __init__(self, venv, home):
        self.bin = venv / "bin"
        self.project = home / "my projé"
        self.project.mkdir()
        git(self.project, "init", "-q")
        self.env = {"HOME": str(home), "TMPDIR": str(home), "PATH": os.environ["PATH"]}
        self.env |= {"LANG": "C.UTF-8", "HF_HUB_OFFLINE": "1"}

    def start(self, *arguments, program="hardwon", stderr=subprocess.STDOUT):
        return subprocess.Popen(
            [self.bin / program, *arguments],
            cwd=self.project,
            env=self.env,
            encoding="utf-8",
            stdout=subprocess.PIPE,
            stderr=stderr,
        )

    def __call__(self, *arguments, status=0, **options):
        with self.start(*arguments, **options) as process:
            shown = process.communicate()[0]
        assert (process.returncode, "Traceback" in shown) == (status, False), shown
        return shown

    def python(self, code):
        return self("-c", code, program="python")

    def propose(self):
        self.python(
            "import hardwon\n"
            "run = hardwon.Store.locate(create=True).start_run('run-1')\n"
            f"run.learn('fact', {FACT!r})\n"
            "run.propose()"
        )

    def run_javascript(self, status=0):
        (self.project / "flow.json").write_text(json.dumps(DOUBLING))
        arguments = ("flow.json", "--allow-code", "--input", '{"n": 21}')
        return self("workflows", "run", *arguments, status=status)


def base(user):
    user("seed", "--run", "run-1", "--into", ".")
    user("learn", "--run", "run-1", "--kind", "fact", FACT)
    user("propose", "--run", "run-1")
    user("curate")
    user("review", "--accept", "--all", "--yes")
    assert FACT in user("seed", "--run", "run-2")
    assert FACT in user("search", "registries")


def semantic(user):
    user.env["HARDWON_MODEL_DIR"] = str(model_folder())
    assert "Search by meaning is ready." in user("init")
    user("add", FACT)
    user("add", "Pad the glass with foam before it ships.", "--slug", "glass")
    assert user("search", "wrapping fragile parcels").count("glass  ") == 1


def models(user):
    user.propose()
    with ScriptedModel(judged_by()) as model:
        user.env |= {"ANTHROPIC_BASE_URL": model.url, "ANTHROPIC_API_KEY": KEY}
        assert "1 accepted" in user("curate", "--judge", "anthropic:claude-haiku-4-5")
    user.python("import openai, hardwon.integrations.pydantic_ai")


def jev(user):
    user.propose()
    with services.json_service() as service:
        service.script = approving_jev
        user.env |= {"TYPESAFE_BASE_URL": service.url, "TYPESAFE_API_KEY": KEY}
        assert "1 accepted" in user("curate", "--judge", "jev")


def approving_jev(body):
    def answer(question):
        general = QUESTIONS["general"][-30:] in question["instructions"]
        return {"type": "noul", "noul": float(general)}

    return services.jev({name: answer(question) for name, question in body["questions"].items()})


def js(user):
    assert user.run_javascript().strip().endswith("42")


def server(user):
    user.env["HARDWON_TOKEN"] = token = os.urandom(16).hex()
    for command, paths in (
        (["serve", "--data", "data", "--port", "0"], ["/v2/agents", "/v2/openapi.json"]),
        (["ui", "--no-browser"], ["", "/static/pages.css"]),
    ):
        with user.start(*command, stderr=None) as process:
            try:
                url = httpx.URL(re.search(r"http://\S+", process.stdout.readline())[0])
                headers = {"Authorization": f"Bearer {token}"} if "serve" in command else {}
                with httpx.Client(headers=headers, follow_redirects=True, timeout=60) as client:
                    for path in paths:
                        assert client.get(url.join(path)).status_code == 200, path
            finally:
                process.kill()
    assert git(user.project, "status", "--porcelain") == "", "The token must not be committable."


@pytest.mark.parametrize("extra", ["", *EXTRAS])
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_does_the_main_job_and_its_own(source, extra, install, home):
    user = User(install(source, extra), home)
    assert "It answers $1,000.00. Right." in user("demo")
    globals()[extra or "base"](user)


def test_the_wheel_has_each_file_of_the_package_and_no_other(clone, wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
    own = {name for name in names if ".dist-info/" not in name}
    assert own == set(git(clone / "src", "ls-files").splitlines())
    assert {Path(name).suffix for name in own} >= {".html", ".css", ".js", ".mjs", ".txt", ".toml"}
    assert any(name.endswith("/LICENSE") for name in names)


def test_each_command_and_public_name_loads_with_no_extra(install, home):
    user = User(install("wheel", ""), home)
    assert "workflows" in user("--help")
    assert PROJECT["version"] in user("--version")
    shown = user.python(
        "from hardwon import *\n"
        "from hardwon.toolkit import *\n"
        "from hardwon.cli.main import cli\n"
        "for name in cli.list_commands(None):\n"
        "    cli([name, '--help'], 'hardwon', standalone_mode=False)\n"
        "print(__import__('hardwon').__file__)"
    )
    assert "Usage: hardwon ui" in shown
    assert str(user.bin.parent) in shown


def test_a_missing_extra_names_the_install_command(install, wheel, home):
    user = User(install("wheel", ""), home)
    user.propose()
    for extra, shown in [
        ("server", user("serve", "--data", "data", status=1)),
        ("server", user("ui", "--no-browser", status=1)),
        ("models", user("curate", "--judge", "anthropic:claude-haiku-4-5", status=1)),
        ("jev", user("curate", "--judge", "jev", status=1)),
        ("js", user.run_javascript(status=1)),
        ("semantic", user("doctor")),
    ]:
        assert f"pip install 'hardwon[{extra}] @ {wheel.as_uri()}'" in shown


def test_the_command_that_is_named_adds_the_extra(install, home):
    user = User(venv := install("git", "jev"), home)
    _, *command = shlex.split(re.search(r"pip install '.*?'", user.run_javascript(status=1))[0])
    uv("pip", *command, "-p", venv, "-c", ROOT / "requirements.lock")
    js(user)
