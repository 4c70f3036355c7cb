"""A Hugging Face run file through the real command, on a local stand-in for its data set."""

import shutil

from tests.manual import shown
from tests.worker.test_datasets import EXAMPLES, TELEMETRY, femnist, hf  # noqa: F401

# Runs after the task is set up, so it sees what the libraries made of the variables.
WATCHED_TASK = """
from lowtide.tasks.images import images


def task(**options):
    found = images(**options)
    from datasets import config
    from huggingface_hub import constants

    assert not config.HF_UPDATE_DOWNLOAD_COUNTS and constants.HF_HUB_DISABLE_TELEMETRY
    return found
"""


def test_femnist_by_writer_is_simulated_with_telemetry_off(hf, lowtide, tmp_path, monkeypatch):  # noqa: F811
    femnist(hf)
    for variable in TELEMETRY:
        monkeypatch.delenv(variable)
    folder = shutil.copytree(EXAMPLES, tmp_path / "examples/datasets")
    (folder / "flwrlabs").symlink_to(tmp_path / "flwrlabs")
    (folder / "watched.py").write_text(WATCHED_TASK)
    summary = lowtide(
        shown("docs/datasets.md", "lowtide simulate").removeprefix("lowtide") + " --json",
        task={"entry": "watched.py:task"},
        run={"rounds": 3},
        carbon={"budget": "100%"},
        fleet={"clients": 4, "corrupt.clients": 1},
    ).summary()
    assert (summary["rounds"], len(summary["corrupt"])) == (3, 1)
    assert summary["bytes_up"] > 0 and summary["accuracy"] is not None
    assert len(list((tmp_path / "hf").rglob("lowtide-*.npy"))) == 1
