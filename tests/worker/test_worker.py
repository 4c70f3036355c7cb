"""Real PyTorch tasks through the worker, and through whole rounds."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset, random_split

from lowtide import Metric, Site, Task, codec, files
from lowtide.engine import Refused
from lowtide.errors import LowtideError
from lowtide.fleet import Member
from lowtide.messages import Coding, Job
from lowtide.run import Arrival, Run
from lowtide.settings import Corruption
from lowtide.weights.model import Model
from lowtide.worker.outbox import Outbox
from lowtide.worker.trainer import Trainer
from lowtide.worker.worker import Worker
from tests.engine.rig import PROFILE, Heard, setup_in

DEVICES = ["cpu", *(["cuda"] if torch.cuda.is_available() else [])]


def worker(task, name="a", device="cpu", seed=0, **site):
    member = Member(site=Site(name=name, **site), region="flat", profile=PROFILE)
    return Worker(Trainer(task, seed=seed, device=device), member)


def work(one, job, snapshot, outbox):
    return outbox.answer(job, partial(one.run, job, lambda: np.frombuffer(snapshot, np.uint8).copy()))


class Bench:
    def __init__(self, folder, task):
        self.worker, self.outbox = worker(task), Outbox(folder, "run", "a", durable=False)
        self.snapshot, self.last_id = b"", 0
        self.snapshot = self.do("snapshot").payload

    def do(self, kind, id=None, **about):
        self.last_id += 1
        job = Job(
            id=id or self.last_id, kind=kind, round=1, client="a", **{"seed": 0, "batch_size": 8} | about
        )
        return work(self.worker, job, self.snapshot, self.outbox)


def line():
    """y = w·x from w = 1, on the points (1, 3) and (2, 1): losses 4 and 1, gradients -4 and 4."""

    def model():
        layer = nn.Linear(1, 1, bias=False)
        nn.init.ones_(layer.weight)
        return layer

    points = TensorDataset(torch.tensor([[1.0], [2.0]]), torch.tensor([[3.0], [1.0]]))
    return Task(model=model, data=lambda site: (points, points), loss=nn.MSELoss(reduction="none"))


def blobs(site, count=41):
    x = torch.randn(count, 6, generator=torch.Generator().manual_seed(ord(site.name)))
    return TensorDataset(x, (x[:, 0] > 0).long())


def classifier(*layers):
    return Task(
        model=lambda: nn.Sequential(nn.Linear(6, 8), *(layer() for layer in layers), nn.Linear(8, 2)),
        data=lambda site: random_split(blobs(site), [37, 4]),
    )


def train(folder, task, *, rounds=3, device="cpu", **sections):
    """Whole rounds with two clients. Gives the summary and the exported model."""
    workers = {name: worker(task, name, device) for name in "ab"}
    heard, sections = Heard(), {"compression": {}, "run": {"rounds": rounds}} | sections
    while True:  # Reopening the run for each step resumes it each time.
        with Run(setup_in(folder, **sections), heard, durable=False) as run:
            for one in workers.values():
                run.join(one.hello)
            for job in run.advance(set(workers)) or ():
                snapshot = files.read_array(*run.downloads.snapshot) if job.model_digest else b""
                outbox = Outbox(folder, "run", job.client, durable=False)
                answer = work(workers[job.client], job, snapshot, outbox)
                assert answer.error == ""
                run.receive([Arrival(job.id, answer.report, answer.payload)])
        if run.done:
            assert heard.problems == []
            return run.summary, safetensors.torch.load_file(folder / "out/model.safetensors")


def test_the_probe_and_the_utility_by_hand(tmp_path):
    bench = Bench(tmp_path, line())
    assert bench.do("probe", probe_samples=2).report.gradient_rms == pytest.approx(math.sqrt((16 + 16) / 2))
    report = bench.do("train", steps=1).report
    assert report.loss_rms == pytest.approx(math.sqrt((16 + 1) / 2))
    assert (report.scores, report.scored_samples) == ({"loss": 2.5}, 2)


def test_energy_follows_the_work_done(tmp_path):
    bench = Bench(tmp_path, classifier())
    assert bench.worker.hello.client.flops_per_sample == 2 * (6 * 8 + 8 * 2)
    answer = bench.do("train", steps=7, download_bytes=len(bench.snapshot))
    # 37 samples make 5 batches, of 8, 8, 7, 7 and 7. The other 4 are held out.
    assert (answer.report.trained_samples, answer.report.energy_kind) == (37 + 16, "modelled")
    expected = PROFILE.energy_j(128 * (3 * 53 + 4), len(bench.snapshot) + len(answer.payload))
    assert answer.report.energy_j == pytest.approx(expected)


def test_a_job_depends_on_its_seed_and_nothing_before_it(tmp_path):
    bench = Bench(tmp_path, classifier(nn.Dropout))
    first, other, again = (bench.do("train", steps=5, seed=seed).payload for seed in (1, 2, 1))
    assert first == again != other
    assert bench.do("snapshot").payload == bench.snapshot


def test_error_feedback_builds_on_the_committed_job_only(tmp_path):
    bench, lossy = Bench(tmp_path, classifier()), {"steps": 5, "coding": Coding(sparsity=0.9, clusters=2)}
    delta = codec.decode(bench.do("train", steps=5).payload)
    first = codec.decode(bench.do("train", id=12, **lossy).payload)
    lost, second = (bench.do("train", id=id, committed_job=12, **lossy) for id in (13, 14))
    assert lost == second
    assert second.payload == codec.encode({k: delta[k] + (delta[k] - first[k]) for k in delta}, 0.9, 2)
    job = Job(id=14, kind="train", round=1, client="a", seed=0)
    assert Outbox(tmp_path, "run", "a", durable=False).answer(job, work=None) == second
    assert sorted(path.name.partition(".")[0] for path in tmp_path.glob("*/*.v1")) == ["12", "14"]


@pytest.mark.parametrize("device", DEVICES)
def test_a_batchnorm_model_learns_and_loads_back(tmp_path, device):
    task = replace(
        classifier(lambda: nn.BatchNorm1d(8)), data=lambda s: random_split(blobs(s, 137), [37, 100])
    )
    # 37 samples in batches of 12 would leave a last batch of one.
    summary, state = train(tmp_path, task, rounds=6, device=device, training={"batch_size": 12})
    task.model().load_state_dict(state)
    assert summary.accuracy >= 0.75
    counter = state["1.num_batches_tracked"]
    assert (counter.dtype, counter.shape, counter.item()) == (torch.int64, (), 6 * 4)


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.gru, self.output = (
            nn.Embedding(5, 4),
            nn.GRU(4, 4, batch_first=True),
            nn.Linear(4, 5, bias=False),
        )
        self.output.weight = self.embedding.weight

    def forward(self, tokens):
        return self.output(self.gru(self.embedding(tokens))[0][:, -1])


def tied_task():
    samples = [{"tokens": torch.tensor([n % 5, (n + 1) % 5]), "next": (n + 2) % 5} for n in range(20)]
    return Task(
        model=Tied,
        data=lambda site: samples,
        forward=lambda model, batch: (model(batch["tokens"]), batch["next"]),
    )


def test_tied_weights_are_sent_once_and_updated_once(tmp_path):
    bench = Bench(tmp_path, tied_task())
    update = codec.decode(bench.do("train", steps=3).payload)
    first = Model(bench.worker.hello.task.layout.packing, np.frombuffer(bench.snapshot, np.uint8))
    assert "output.weight" not in {*update, *first}
    trained = bench.worker._trainer.module.output.weight.detach().numpy()
    np.testing.assert_allclose(first["embedding.weight"] + update["embedding.weight"], trained, atol=1e-6)


@pytest.mark.parametrize("device", DEVICES)
def test_tied_weights_stay_tied_through_probes_resumes_and_export(tmp_path, device):
    summary, state = train(tmp_path, tied_task(), device=device, screening={"method": "gradient-norm"})
    model = Tied()
    model.load_state_dict(state)
    assert model.output.weight is model.embedding.weight
    assert torch.equal(state["output.weight"], state["embedding.weight"])
    assert all(client.probe_score > 0 for client in summary.clients)


def test_recurrent_layers_are_counted_in_the_energy():
    class Reader(nn.LSTM):
        def forward(self, x):
            return super().forward(x)[0][:, -1]

    data = TensorDataset(torch.ones(10, 50, 3), torch.zeros(10, dtype=torch.long))
    reader = worker(Task(model=lambda: Reader(3, 4, batch_first=True), data=lambda site: data))
    assert reader.hello.client.flops_per_sample == 50 * 2 * 4 * 4 * (3 + 4)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float64])
def test_other_precisions_and_odd_buffers_survive_a_run(tmp_path, dtype):
    def model():
        layer = nn.Linear(6, 2).to(dtype)
        layer.scale = nn.Parameter(torch.tensor(1.0, dtype=dtype))
        layer.register_buffer("flags", torch.tensor([True, False]))
        layer.register_buffer("nothing", torch.empty(0, 3))
        layer.register_buffer("mask", torch.tensor([[0, 0], [-math.inf, 0]]).T)
        return layer

    task = Task(model=model, data=blobs, forward=lambda m, batch: (m.scale * m(batch[0].to(dtype)), batch[1]))
    _, state = train(tmp_path, task, aggregation={"method": "fedsag"})
    first = Trainer(task, seed=0, device="cpu").module.state_dict()
    assert {k: (t.shape, t.dtype) for k, t in state.items()} == {
        k: (t.shape, t.dtype) for k, t in first.items()
    }
    assert all(torch.equal(state[name], first[name]) for name in ("flags", "mask"))
    assert not torch.equal(state["weight"], first["weight"])


def test_frozen_tensors_are_checked_by_hash_and_never_sent(tmp_path):
    task = classifier(lambda: nn.Linear(8, 8).requires_grad_(False))
    _, state = train(tmp_path, task, rounds=1)
    assert sorted(state) == ["0.bias", "0.weight", "2.bias", "2.weight"]
    (begun := tmp_path / "begun").mkdir()
    with Run(setup_in(begun), Heard(), durable=False) as run:
        run.join(worker(task, "a").hello)
        run.advance({"a"})
    with Run(setup_in(begun), Heard(), durable=False) as run:
        with pytest.raises(Refused, match=r"'1.bias' is .*frozen, hash"):
            run.join(worker(task, "c", seed=1).hello)
        with pytest.raises(Refused, match="class names of c"):
            run.join(worker(replace(task, labels=["dog", "cat"]), "c").hello)


def test_a_task_may_bring_its_own_step_optimiser_and_metric(tmp_path):
    task = replace(
        pushed(0.25),
        metrics=[Metric("error", lambda output, target: (output - target).abs(), higher_is_better=False)],
    )
    plain = {"compression": {"method": "off"}, "training": {"schedule": "constant"}}
    summary, state = train(tmp_path, task, rounds=2, **plain)
    assert state["weight"].item() == 1.5
    assert (summary.accuracy, summary.metric, summary.score.metrics["error"]) == (
        None,
        "error",
        (1.5 + 2) / 2,
    )
    payload = Bench(tmp_path, task).do("train", steps=1, learning_rate=2).payload
    assert codec.decode(payload)["weight"] == 2


def pushed(rate):
    """A task whose gradient is always -1."""

    def step(model, batch, optimizer):
        model.weight.grad = -torch.ones(1, 1)
        optimizer.step()
        return 0.0

    return replace(line(), step=step, optimizer=lambda parameters: torch.optim.SGD(parameters, lr=rate))


@pytest.mark.parametrize(
    ("schedule", "left"),
    [("constant", [1, 1, 1]), ("linear", [1, 2 / 3, 1 / 3]), ("cosine", [1, 0.75, 0.25])],
)
def test_schedules_by_hand(tmp_path, schedule, left):
    _, state = train(tmp_path, pushed(1), training={"schedule": schedule}, compression={"method": "off"})
    assert state["weight"].item() == pytest.approx(1 + sum(0.02 + 0.98 * share for share in left))


def test_fedprox_by_hand(tmp_path):
    # Each step adds 0.5 · (1 - μ · the distance so far): 0.5, 0.25 and 0.125.
    payload = Bench(tmp_path, pushed(0.5)).do("train", steps=3, proximal=1.0).payload
    assert codec.decode(payload)["weight"] == 0.875


def test_a_step_that_gives_no_loss_is_explained(tmp_path):
    answer = Bench(tmp_path, replace(line(), step=lambda *_: None)).do("train", steps=1)
    assert "must return the loss" in answer.error


def test_random_split_gives_the_training_and_held_out_parts():
    client = worker(replace(classifier(), data=lambda site: random_split(blobs(site), [30, 11]))).hello.client
    assert (client.samples, client.heldout_samples) == (30, 11)


def test_a_lazy_model_starts_the_same_everywhere(tmp_path):
    task = Task(model=lambda: nn.LazyLinear(2), data=blobs)
    assert Bench(tmp_path, task).snapshot == Bench(tmp_path, task).snapshot


def test_a_task_that_raises_or_diverges_fails_its_job_and_pays_for_it(tmp_path):
    def step(*_):
        raise KeyError("patient 17")

    answer = Bench(tmp_path, replace(line(), step=step)).do("train", steps=4)
    assert answer.report.failed and answer.report.energy_j > 0 and not answer.payload
    assert "KeyError: 'patient 17'" in answer.error and "test_worker.py, line" in answer.error
    assert "patient" not in answer.report.model_dump_json()
    assert (
        "NaN or infinity in tensor 'weight'"
        in Bench(tmp_path, line()).do("train", steps=20, learning_rate=1e9, batch_size=1).error
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model": lambda: 3}, "gave a int, not a module"),
        ({"model": lambda: nn.Linear(7, 2)}, "first batch, the task raised RuntimeError: .*mat1 and mat2"),
        ({"model": lambda: nn.Linear(6, 2).requires_grad_(False)}, "no trainable parameters"),
        ({"data": lambda site: open("absent.csv")}, "data function raised FileNotFoundError"),  # noqa: PTH123, SIM115
        ({"data": lambda site: DataLoader(blobs(site))}, "a DataLoader. It must give a map-style Dataset"),
        ({"data": lambda site: blobs(site).tensors}, r"a Tensor. .*TensorDataset\(x, y\)"),
        ({"data": lambda site: []}, "no training samples"),
        ({"data": lambda site: [torch.ones(6)] * 4}, "needs a forward function"),
        (
            {"model": lambda: nn.Linear(6, 1), "data": lambda site: [(torch.ones(6), 0.5)] * 4},
            "default loss is for classes",
        ),
    ],
)
def test_a_broken_task_is_explained_before_any_job(change, message):
    with pytest.raises(LowtideError, match=message):
        worker(replace(classifier(), **change))


def test_corruption_that_a_task_would_ignore_is_an_error():
    with pytest.raises(LowtideError, match=r"calls site\.share"):
        worker(classifier(), corruption=Corruption())


def test_an_absent_device_is_explained():
    with pytest.raises(LowtideError, match="Cannot train on the device 'cuda:99'"):
        worker(classifier(), device="cuda:99")


def test_training_and_a_final_evaluation_stop_when_told_and_keep_what_they_have():
    one = worker(classifier())
    snapshot = one.model().snapshot

    def report(kind, steps):
        job = Job(id=1, kind=kind, round=1, client="a", seed=0, steps=steps, batch_size=1)
        answers = iter([True, False])
        return one.run(job, snapshot.copy, lambda: np.empty(0, np.uint8), 0, lambda: next(answers)).report

    trained, scored = report("train", 9), report("evaluate", 0)
    assert (trained.trained_samples, trained.steps_left, trained.scored_samples) == (2, 7, 4)
    assert scored.scored_samples == 2 and "accuracy" in scored.scores
