"""A real coordinator process, spoken to over gRPC by hand."""

import json

import grpc
import httpx
import numpy as np
import pytest

from lowtide import codec, wire
from lowtide.errors import LowtideError
from lowtide.messages import Client, Coding, Hello, Job, Report
from lowtide.wire import coordinator_pb2 as pb
from tests.commands.links import JOB_J
from tests.commands.puppets import CLOSED, Puppet, exported, ledger, outcomes
from tests.engine.rig import hello, w


@pytest.mark.parametrize(
    ("model", "proto"),
    [(Hello, pb.Hello), (Client, pb.Client), (Coding, pb.Coding), (Job, pb.Job), (Report, pb.Report)],
)
def test_the_protos_mirror_the_messages(model, proto):
    assert set(model.model_fields) == set(proto.DESCRIPTOR.fields_by_name)


def test_messages_cross_the_wire_unchanged():
    job = Job(id=2**40, kind="train", round=1, client="é", seed=2**32 - 1, coding=Coding(sparsity=0.1 + 0.2))
    scalar = hello("a", {"w": np.array(1.0), "v": np.ones((0, 2))})
    report = Report(loss_rms=float("inf"), scores={"f1": 1 / 3})
    for message, proto in ((job, pb.Job), (scalar, pb.Hello), (report, pb.Report)):
        assert wire.from_proto(wire.to_proto(message, proto), type(message)) == message


def test_a_large_model_moves_in_chunks_and_a_cut_upload_is_never_applied(start, tmp_path):
    model, coordinator = {"w": np.arange(3_000_000, dtype=np.float32)}, start()
    with Puppet(coordinator, "a", model) as a:
        a.send(a.job(), model)
        job = a.job()
        assert b"".join(a._line.download(a.ref(job), "", 0)) == model["w"].tobytes()

        wrong = codec.encode({"w": -model["w"]}, exact=["w"])
        report = wire.to_proto(Report(trained_samples=10), pb.Report)
        submission = pb.Submission(
            job=a.ref(job), report=report, payload_bytes=len(wrong), payload_digest="x"
        )
        assert a.call("Submit", submission).upload_from == 0
        parts = [(0, 1000), (1000, 10**6), (10**6 + 1, 2 * 10**6)]  # The last would leave a hole.
        a.call("Upload", (pb.UploadPart(job=a.ref(job), offset=at, data=wrong[at:end]) for at, end in parts))
        assert a.call("Submit", submission).upload_from == 10**6

        assert a.send(job, model) == ""
        assert a.next().ended.finished
    assert coordinator.summary()["rounds"] == 1
    assert np.array_equal(exported(tmp_path), 2 * model["w"])


def test_a_job_counts_once_across_repeats_and_a_killed_coordinator(start, tmp_path):
    coordinator = start(min_clients=2)
    with (
        Puppet(coordinator, "a", w(0)) as a,
        Puppet(coordinator, "b", w(0)) as b,
    ):
        a.send(a.job(), w(0))
        mine, theirs = a.job(), b.job()
        a.send(mine, w(2))
        a.send(mine, w(100))
        assert a.send(theirs, w(100)) == CLOSED
        coordinator.kill()
        coordinator = start(min_clients=2)
        a.send(mine, w(100))
        b.send(theirs, w(4))
        assert a.next().ended.finished and b.next().ended.finished
    coordinator.ends()
    assert [float(row["energy_j"]) for row in ledger(tmp_path / "out") if row["kind"] == "train"] == [
        JOB_J
    ] * 2
    assert exported(tmp_path) == 3


def test_a_round_closes_without_the_silent_the_absent_and_the_wrong(start, tmp_path):
    coordinator = start(min_clients=5, clients_per_round=5, job_timeout="3s", reconnect_timeout="0.2s")
    puppets = {name: Puppet(coordinator, name, w(0)) for name in ("a", "gone", "huge", "nan", "silent")}
    puppets["a"].send(puppets["a"].job(), w(0))
    jobs = {name: puppet.job() for name, puppet in puppets.items()}
    puppets["gone"].close()
    puppets["a"].send(jobs["a"], w(5))
    assert "'w' holds NaN" in puppets["nan"].send(jobs["nan"], w(np.nan))
    assert "its payload has" in puppets["huge"].send(jobs["huge"], {"w": np.ones(10**6, np.float32)})
    assert coordinator.summary()["unused_jobs"] == 4
    assert exported(tmp_path) == 5
    found = outcomes(tmp_path)
    assert [outcome for outcome, _ in found.values()] == ["accepted", "lost", "refused", "refused", "lost"]
    assert "reconnect_timeout" in found["gone"][1] and "job_timeout" in found["silent"][1]
    assert "nan: train job refused: tensor 'w' holds NaN" in coordinator.stderr
    for puppet in puppets.values():
        puppet.close()


def test_agents_that_do_not_fit_are_told_why(start):
    coordinator = start(min_clients=9)
    with pytest.raises(LowtideError, match="exits after its one run"):
        coordinator.submit()
    with Puppet(coordinator, "a", w(0)) as a:
        coordinator.progress(lambda now: now["clients_online"])
        with (
            Puppet(coordinator, "b", w(0, 0)) as b,
            pytest.raises(LowtideError, match=r"'w' is float32\[2\]"),
        ):
            b.job()
        huge = pb.JoinRequest.FromString(a.request.SerializeToString())
        huge.hello.task.layout.tensors[0].shape[0] = 10**12
        for request, why in (
            (pb.JoinRequest(protocol=99), "protocol 99, and the coordinator 1"),
            (pb.JoinRequest(protocol=1), r"client\.name"),
            (huge, "above the limit of 16 GiB"),
        ):
            with pytest.raises(grpc.RpcError, match=why):
                next(a.call("Join", request))
    coordinator.press_ctrl_c()
    coordinator.ends(130)


def test_metrics_follow_the_run(start, tmp_path):
    coordinator = start(rounds=2)
    with Puppet(coordinator, "a", w(0)) as a:
        a.send(a.job(), w(0))
        a.send(a.job(), w(1))
        a.job()
        text = httpx.get(f"{coordinator.url}/metrics", trust_env=False).text
    values = dict(line.rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#"))
    record = json.loads((tmp_path / "out/rounds.jsonl").read_text())
    assert float(values["lowtide_carbon_grams_total"]) == record["carbon_g"]
    assert float(values['lowtide_transfer_bytes_total{direction="up"}']) == record["bytes_up"]
    assert float(values["lowtide_energy_joules_total"]) == record["energy_j"]
    assert {values[f"lowtide_{name}"] for name in ("rounds_total", "open_jobs", "agents_online")} == {"1.0"}
