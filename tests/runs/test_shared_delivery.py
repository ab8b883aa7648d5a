"""A run knows which notes its agent has, however they were listed or came."""

import pytest

from hardwon import Store
from tests.support.stores import commit

TEXT = "The proxy listens on port 3128."
ASKED = "Which port does the proxy listen on?"


@pytest.fixture
def company(store, remote):
    store.add_shared("company", remote)
    return store.layer("company")


def talk(store, **options):
    run = store.start_run("talk", fetch=False, **options)
    run.follow_main()
    return run


@pytest.mark.parametrize("listed", ["by id", "encoded"])
def test_a_listed_note_is_not_repeated_until_it_changes(store, company, listed):
    if listed == "by id":
        name = company.edit(company.add("Gateways take any request at all.").id, TEXT).id
    else:
        commit(company, {(name := "the proxy.md"): TEXT}, "Add a note")
    run = talk(store)
    assert (f"- {name} — " if listed == "by id" else "the%20proxy.md") in run.section
    assert (run.suggest(ASKED), run.recall(ASKED, unseen=True)) == ("", "")
    company.edit(name, "The proxy listens on port 8080.")
    assert "8080" in run.suggest(ASKED, agent="sub")
    company.retire(name)
    assert name in run.withdrawals()


@pytest.mark.parametrize("how", ["recall", "read"])
@pytest.mark.parametrize("whose", ["company", "project"])
def test_a_note_that_was_looked_up_is_withdrawn(store, company, whose, how):
    run, holder = talk(store), company if whose == "company" else store
    holder.add(TEXT, slug="proxy")
    holder.add("Builds take an hour.", slug="builds")
    assert "3128" in (run.recall(ASKED) if how == "recall" else run.read("proxy.md"))
    holder.retire("proxy")
    holder.retire("builds")
    said = run.withdrawals()
    assert ("proxy.md" in said, "builds" in said) == (True, False)


@pytest.mark.parametrize("how", ["section", "suggest", "recall", "read"])
def test_a_personal_note_is_withdrawn_too(store, how):
    personal = Store.personal()
    earlier = how == "section" and personal.add(TEXT, slug="proxy")
    run = talk(store, personal=personal)
    if not earlier:
        personal.add(TEXT, slug="proxy")
    personal.add("Builds take an hour.", slug="builds")
    given = run.section if earlier else getattr(run, how)("proxy.md" if how == "read" else ASKED)
    assert ("3128" in given, run.withdrawals()) == (True, "")
    personal.retire("proxy")
    personal.retire("builds")
    assert "Do not follow them:\n- personal/proxy.md\n</" in run.withdrawals()
    assert run.withdrawals() == ""
