"""Agents on poor links: catching up, cuts, the cap on transfers, the cap on bytes, and sleep."""

import json

import grpc
import numpy as np
import pytest

from lowtide.errors import LowtideError
from lowtide.wire import coordinator_pb2 as pb
from tests.commands import puppets
from tests.commands.conftest import until
from tests.commands.links import Link, Pusher, Serving
from tests.commands.puppets import Puppet, exported


def ledger(tmp_path, client):
    return [
        row
        for row in puppets.ledger(tmp_path / "out")
        if row["client"] == client and row["kind"] != "snapshot"
    ]


@pytest.mark.parametrize("size", [50_000, 2_000_000])
def test_agents_catch_up_to_the_coordinators_very_model(start, tmp_path, size):
    coordinator = start(compression="auto", rounds=3, min_clients=3, clients_per_round=2)
    workers = {"a": Pusher("a", size), "b": Pusher("b", size), "stranger": Pusher("stranger", size, first=1)}
    agents = [Serving(worker, coordinator) for worker in workers.values()]
    assert all(agent.finished() for agent in agents) and coordinator.summary()["unused_jobs"] == 0
    for name, worker in workers.items():
        assert worker.held.tobytes() == exported(tmp_path).tobytes() and worker.held.any()
        downloads = [downloaded for _, downloaded in worker.jobs]
        assert downloads == [int(row["bytes_down"]) for row in ledger(tmp_path, name)]
        assert (downloads[0] == 4 * size) == (name == "stranger") and max(downloads[1:]) < 4 * size / 10


def test_a_spoilt_copy_is_found_by_its_hash_and_replaced(start, tmp_path):
    def spoil(job):
        if job.round == 1:
            with next(tmp_path.glob("agents/*/model")).open("r+b") as file:
                file.write(b"rot!")

    coordinator, worker = start(compression="auto", rounds=3), Pusher("a", 2_200_000, before_job=spoil)
    assert Serving(worker, coordinator).finished() and coordinator.summary()["rounds"] == 3
    assert [int(row["bytes_down"]) > 8_800_000 for row in ledger(tmp_path, "a")] == [
        False,
        True,
        False,
        False,
    ]
    assert worker.held.tobytes() == exported(tmp_path).tobytes()


@pytest.mark.parametrize(("size", "cut_after", "waste"), [(250_000, 400_000, 1.5), (30_000, 80_000, 2.5)])
def test_transfers_go_on_from_where_they_were_cut(start, tmp_path, size, cut_after, waste):
    coordinator, worker = start(), Pusher("a", size)
    link = Link(coordinator.address, cut_after)
    assert Serving(worker, coordinator, link).finished()
    summary = coordinator.summary()
    assert worker.held.tobytes() == exported(tmp_path).tobytes() and worker.held.any()
    # No transfer fits one connection. Each cut wastes the chunks that were on their way.
    assert len(link.carried) > 4 and sum(link.carried) < waste * (summary["bytes_up"] + summary["bytes_down"])
    assert len(worker.jobs) == 2


def test_cuts_during_training_do_not_repeat_the_upload(start, tmp_path):
    def cut(job):
        for _ in range(3 * (job.kind == "train")):
            dials = len(link.carried)
            link.cut()
            until(lambda dials=dials: len(link.carried) > dials and agent.notes[-1].startswith("Connected"))

    link = Link((coordinator := start()).address)
    agent = Serving(Pusher("a", 30_000, before_job=cut), coordinator, link)
    assert agent.finished() and sum("train job" in note for note in agent.notes) == 1


def test_waking_agents_do_not_put_off_the_start(start, tmp_path):
    coordinator = start(min_clients=None, clients_per_round=1)
    assert Serving(Pusher("a", 1), coordinator, sleep_s=0.5).finished()


def test_transfers_beyond_the_cap_wait_their_turn_and_no_agent_holds_two(start):
    model, coordinator = {"w": np.zeros(20_000_000, np.float32)}, start(transfers=1, min_clients=2)
    with Puppet(coordinator, "a", model) as a, Puppet(coordinator, "b", model) as b:
        a.send(a.job(), model)
        mine, theirs = (pb.DownloadRequest(job=puppet.ref(puppet.job())) for puppet in (a, b))
        first = a.call("Download", mine)
        assert next(first).data
        second = a.call("Download", mine)
        assert next(second).data
        with pytest.raises(grpc.RpcError, match="ABORTED"):
            list(first)
        with pytest.raises(grpc.RpcError, match="DEADLINE_EXCEEDED"):
            next(b.call("Download", theirs, timeout=0.3))
        assert b.call("Heartbeat", pb.Pulse()).time_s > 0
        second.cancel()
        assert next(b.call("Download", theirs)).data


def test_an_agent_declines_the_job_that_would_pass_its_cap_and_the_run_goes_on(start, tmp_path):
    coordinator = start(rounds=8, min_clients=2)
    link, cap = Link(coordinator.address), 1_500_000
    free = Serving(Pusher("a", 40_000), coordinator)
    metered = Serving(Pusher("b", 40_000), coordinator, link, monthly_cap_bytes=cap)
    until(lambda: any("Resting until" in note for note in metered.notes))
    assert free.finished()
    rows = ledger(tmp_path, "b")
    assert [row["outcome"] for row in rows] == ["accepted"] * 4 + ["declined"]
    assert float(rows[-1]["grams"]) == 0
    counted = json.loads(next(tmp_path.glob("agents/*/allowance.json")).read_text())["used_bytes"]
    assert sum(link.carried) < counted <= cap


def test_retries_count_against_the_cap(start, tmp_path):
    # No chunk ever gets through, so the agent would try for ever.
    link, cap = Link((coordinator := start()).address, cut_after=12_000), 280_000
    metered = Serving(Pusher("a", 5_000), coordinator, link, monthly_cap_bytes=cap)
    until(lambda: any("Resting until" in note for note in metered.notes))
    assert len(link.carried) > 1 and sum(link.carried) < cap


def test_a_cap_that_no_job_fits_is_an_error(start, tmp_path):
    agent = Serving(Pusher("a", 250_000), start(), monthly_cap_bytes=10**6)
    with pytest.raises(LowtideError, match=r"may take 1\.\d+ MB, which is over --monthly-cap"):
        agent.finished()


def test_a_capped_agent_says_why_it_cannot_connect(start):
    (coordinator := start()).enrol("a")
    coordinator.kill()
    assert Serving(Pusher("a", 1), coordinator, monthly_cap_bytes=10**6).says("(Connection refused)")


def test_a_sleeping_agent_is_still_chosen_and_hears_of_the_end(start, tmp_path):
    coordinator = start(compression="auto", rounds=2, min_clients=2, reconnect_timeout="1s")
    link, worker = Link(coordinator.address), Pusher("a", 50_000)
    sleeper = Serving(worker, coordinator, link, sleep_s=2)
    until(lambda: sleeper.notes)
    until(lambda: link.ended)
    other = Serving(Pusher("b", 50_000), coordinator)
    assert sleeper.finished() and other.finished()
    assert [row["outcome"] for row in ledger(tmp_path, "a")] == ["accepted"] * 3 and len(link.carried) > 1
    assert sleeper.notes.count(f"Connected to {link.address}.") == 1


def test_a_sleep_that_would_miss_jobs_is_refused(start):
    with pytest.raises(LowtideError, match=r"--sleep is over half of run\.job_timeout"):
        Serving(Pusher("a", 1), start(job_timeout="1h", min_clients=2), sleep_s=3000).finished()
