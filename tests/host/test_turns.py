from hardwon.host.agent_tools import agent_tools
from hardwon.host.client_turns import ClientTurns
from hardwon.host.lifecycle import Lifecycle


def test_a_pause_ends_a_turn_and_the_client_goes_on_learning(store, monkeypatch):
    turns = ClientTurns(Lifecycle(run=store.start_run("first")), agent_tools)
    learn = turns.tools()[0].handler
    replies = [learn({"type": "fact", "text": f"Fact {n}."}, None) for n in range(9)]
    assert (replies[-1].is_error, turns.finished()) == (True, None)
    monkeypatch.setattr("hardwon.host.client_turns.IDLE_SECONDS", 0)
    assert (turns.finished().propose().status, turns.finished()) == ("proposed", None)
    assert learn({"type": "fact", "text": "Fact 8."}, None).text == "[noted 1]"
    turns.run.propose("abandoned")
    assert learn({"type": "fact", "text": "After the weekend."}, None).text == "[noted 1]"
