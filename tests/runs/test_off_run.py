"""A Python program's runs read and keep nothing while memory is switched off."""

import asyncio

import pytest
from pydantic_ai import Agent
from pydantic_ai.messages import ModelResponse, TextPart
from pydantic_ai.models.function import FunctionModel

from hardwon import Run, Store
from hardwon.integrations.pydantic_ai import Learning
from hardwon.integrations.session import Session
from hardwon.runs.off_run import OffRun
from tests.support.judging import approving
from tests.support.stores import cli, git

NOTE, NEW = "Install packages with uv.", "Run the linter before a commit."


@pytest.fixture
def project(tmp_path, monkeypatch, store):
    git(tmp_path, "init", "-q", project := tmp_path / "project")
    monkeypatch.chdir(project)
    store.add(NOTE, slug="uv", commands="pip install")
    return project


@pytest.fixture(params=["variable", "command"])
def off(request, project, monkeypatch):
    monkeypatch.setenv("HARDWON_OFF", "1") if request.param == "variable" else cli("off")


def files(*folders):
    found = (path for folder in folders for path in folder.rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in found if "cache" not in str(path.name)}


def test_a_run_takes_every_call_and_reads_and_keeps_nothing(store, project, off):
    store = Store.open(store.path)
    before = files(store.path, project)
    for run in store.start_run("r", task="Install it.", into=project), store.resume_run("r"):
        run = run.follow_on("r2").working_in(project)
        texts = run.section, run.recall("uv"), run.remind("pip install"), run.suggest("Install")
        assert texts == ("",) * 4
        assert (run.read("uv.md"), run.serve({}), run.given) == (None, None, [])
        run.saw("A page.")
        run.add_rules("Be brief.")
        run.learn("lesson", NEW)
        assert run.workflow_tool()
        assert (run.candidates, run.propose("success").status) == ([], "empty")
        assert NOTE not in str([getattr(run, name) for name in dir(Run) if name[0] != "_"])
    store.outcome("r", "success")
    assert files(store.path, project) == before
    assert store.curate(approving).runs == []


def test_no_method_is_left_to_read_or_write():
    methods = {name for name in dir(Run) if name[0] != "_" and callable(getattr(Run, name))}
    assert methods - vars(OffRun).keys() == {"guard"}


def test_an_agent_gets_no_notes_and_no_tools(store, off, tmp_path):
    def answer(messages, info):
        asked.append((info.instructions, info.function_tools))
        return ModelResponse([TextPart("Done.")])

    asked = []
    for memory in store.path, tmp_path / "new":
        agent = Agent(FunctionModel(answer), capabilities=[Learning(memory)])
        assert asyncio.run(agent.run("Install it.")).output == "Done."
    assert asked == [(None, [])] * 2
    assert not (tmp_path / "new").exists()


def test_a_session_that_is_switched_off_midway_keeps_nothing(store, project):
    with Session(store.path, judge=approving) as session:
        assert not session.call("learn", {"type": "lesson", "text": NEW}).is_error
        cli("off")
        cli("on")
        assert session.call("recall", {"query": "uv"}).is_error
        assert session.remind("pip install") == ""
    assert (session.report.runs, store.curate(approving).runs) == ([], [])


def test_another_project_keeps_its_memory(store, project, tmp_path):
    cli("off")
    assert NOTE in Store.open(store.path).start_run("r", project=tmp_path).section


def test_what_a_person_types_still_works(store, off, monkeypatch):
    cli("add", NEW, store=store)
    assert len(store.notes()) == 2
    shown = cli("demo").output
    monkeypatch.delenv("HARDWON_OFF", raising=False)
    cli("on")
    assert len(shown.splitlines()) == len(cli("demo").output.splitlines())
