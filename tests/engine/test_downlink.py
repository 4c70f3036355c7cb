"""Broadcasts: error feedback on the coordinator, and what each client has to download."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

from lowtide.codec.binary import Reader
from lowtide.weights.model import Model
from lowtide.worker.feedback import place_of
from lowtide.worker.outbox import nothing
from lowtide.worker.updates import encode_deltas
from tests.engine.rig import running, w

HALF = {"compression": {"method": "fixed", "sparsity": 0.5}}


def test_what_a_broadcast_leaves_out_goes_in_a_later_one_even_after_a_restart(tmp_path):
    with running(tmp_path, w(0, 0), {"a": 10}, **HALF) as rig:
        assert rig.round(a=w(4, 3))["w"].tolist() == [4, 0]
    with running(tmp_path, w(0, 0), {"a": 10}, **HALF) as rig:
        assert rig.round(a=w(4, 3))["w"].tolist() == [4, 6]
        assert rig.round(a=w(0, 0))["w"].tolist() == [8, 6]


def test_steps_too_small_for_bfloat16_add_up(tmp_path):
    first, whole = {"w": np.array([256], bfloat16)}, {"method": "fixed", "sparsity": 0}
    with running(tmp_path, first, {"a": 10}, compression=whole) as rig:
        assert [rig.round(a=w(0.75))["w"] for _ in range(3)] == [256, 258, 258]


def test_a_client_gets_the_deltas_it_missed_or_a_snapshot_whichever_is_smaller(tmp_path):
    rng, first = np.random.default_rng(0), w(*[0] * 1000) | {"mean": np.zeros(50, np.float32)}
    with running(tmp_path, first, {"a": 10}, buffers=["mean"], **HALF) as rig:
        held = [Model.of(rig.packing, first)]
        for round_ in range(15):
            changed = {"mean": rng.normal(size=50).astype(np.float32)} if round_ < 12 else {}
            held.append(Model.of(rig.packing, rig.round(a=w(*rng.normal(size=1000)) | changed)))
        current, sizes = held[-1].digest(), []
        for model in held:
            download = rig.run.downloads.to(model.digest())
            content = b"".join(download.chunks(0, 100))
            assert b"".join(download.chunks(777, 64)) == content[777:]
            sizes.append(len(content))
            reader = Reader(b"" if len(content) == 4200 else content)
            while reader:
                model.apply(reader.block())
            assert model.digest() == current or content == held[-1].snapshot.tobytes()
        assert sizes == sorted(sizes, reverse=True) and (sizes[0], sizes[-1]) == (4200, 0)
        # Each round adds a delta, and the buffers go once.
        assert 200 < sizes[-2] - (sizes[-3] - sizes[-2]) < 260 and max(set(sizes) - {4200}) > 4200 - 700
        assert rig.jobs()["a"].download_bytes == sizes[-2]
        assert sum(path.stat().st_size for path in (tmp_path / "out/state/broadcasts").iterdir()) < 2 * 4200


@pytest.mark.parametrize("compression", [{"method": "off"}, {"method": "fixed", "downlink": False}])
def test_with_no_compressed_downlink_the_step_is_exact(tmp_path, compression):
    with running(tmp_path, w(0, 0), {"a": 10}, compression=compression) as rig:
        assert rig.round(a=w(4, 3))["w"].tolist() == [4, 3]
        assert rig.jobs()["a"].download_bytes == 8


@pytest.mark.parametrize("method", ["fedavg", "memory"])
@pytest.mark.parametrize("per_round", [2, 4])
def test_stretched_updates_converge_even_when_each_job_does(tmp_path, method, per_round):
    """Every job goes all the way to its client's optimum, which is where too long a step would swing."""
    rng, size, names = np.random.default_rng(0), 40_000, "abcd"
    goal = rng.standard_normal(size, np.float32)
    goals = {name: goal + rng.normal(0, 0.01, size).astype(np.float32) for name in names}
    sections = {"compression": {}, "aggregation": {"method": method}, "selection": {"policy": "age"}}
    run, residuals = (
        {"rounds": 100, "clients_per_round": per_round, "interval": "1m"},
        dict.fromkeys(names, nothing()),
    )
    with running(
        tmp_path,
        {"w": np.zeros(size, np.float32)},
        dict.fromkeys(names, 10),
        run=run,
        training={"schedule": "constant"},
        **sections,
    ) as rig:
        while (jobs := rig.jobs()) and rig.engine.state.phase == "train":
            for name, job in jobs.items():
                deltas = [("w", goals[name] - rig.model["w"])]
                payload, residuals[name] = encode_deltas(
                    rig.packing, job.coding, place_of(rig.engine.keeper.model), deltas, b"", residuals[name]
                )
                rig.answer(job, payload=payload)
        assert np.linalg.norm(rig.model["w"] - goal) < 0.1 * np.linalg.norm(goal)
