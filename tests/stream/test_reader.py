from provisioner.stream.reader import Reader
from tests.stream.stage import changes


def pulled(make, count=3):
    stage = make()
    stage.publish(changes(count, tables=1))
    reader = Reader(stage.cloud, stage.subscription.path)
    return stage, reader, [delivery.ack_id for delivery in reader.pull(30)]


def test_each_ack_id_gets_its_own_result(make):
    stage, reader, stale = pulled(make)
    reader.nack(stale)
    fresh = [delivery.ack_id for delivery in reader.pull(30)]
    assert reader.ack([stale[0], *fresh]) == {stale[0]: "refused", **dict.fromkeys(fresh, "ok")}
    assert stage.unacked() == 0


def test_an_ack_out_of_order_is_unconfirmed_until_its_turn(make):
    stage, reader, ids = pulled(make)
    assert reader.ack(ids[1:], patience=0.2) == dict.fromkeys(ids[1:], "unconfirmed")
    assert stage.unacked() == 3
    assert reader.ack(ids) == dict.fromkeys(ids, "ok")


def test_transient_failures_of_an_ack_are_retried(make):
    stage, reader, ids = pulled(make)
    stage.switch(fail=[{"method": "Acknowledge", "count": 2}])
    assert reader.ack(ids) == dict.fromkeys(ids, "ok")
    assert stage.unacked() == 0


def test_an_empty_pull_that_is_held_to_its_deadline_is_no_error(make, monkeypatch):
    monkeypatch.setattr("provisioner.stream.reader._LEAST_PULL_SECONDS", 0.2)
    stage = make()
    stage.switch(hold_pulls=True)
    assert Reader(stage.cloud, stage.subscription.path).pull(0) == []
