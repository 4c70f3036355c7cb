"""What an agent remembers when it is given a join string again."""

import json

import pytest

from lowtide import files, invitation
from lowtide.errors import LowtideError
from lowtide.wire import coordinator_pb2 as pb
from lowtide_agent import enrolment
from lowtide_cli.agent_options import choose


def join(authority=b"first", address="hub:7300", region="CISO"):
    return invitation.write(pb.Invitation(address=address, authority=authority, secret="s", region=region))


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Keeps what an agent would: its route, and its options if they `work`."""
    monkeypatch.chdir(tmp_path)

    def start(given, *, work=True):
        choice = choose({"state": tmp_path, "name": "a"} | given)
        choice.folder.mkdir(exist_ok=True)
        files.write_secret(choice.folder / enrolment._ROUTE, choice.route().model_dump_json())
        choice.remember(worked=work)
        return choice.options

    return start


@pytest.mark.parametrize("unsaved", [(), ("authority", "invited-to", "invited-in")])
def test_another_coordinator_does_not_inherit_the_first_ones_data(start, tmp_path, unsaved):
    project = {"run-file": tmp_path / "first.toml", "set": ["task.data=first.npz"], "monthly-cap": "1MB"}
    start({"join": join()} | project)
    assert start({"join": join()}).run_file.name == "first.toml"
    texts = json.loads((path := next(tmp_path.glob("*/options.json"))).read_text())
    path.write_text(json.dumps({key: text for key, text in texts.items() if key not in unsaved}))
    assert start({}, work=False).run_file.name == "first.toml"
    path.write_text(json.dumps({key: text for key, text in texts.items() if key not in unsaved}))
    for options in (start({"join": join(b"second")}, work=False), start({})):
        assert (options.run_file.name, options.overrides, options.monthly_cap) == ("run.toml", [], 10**6)


def test_a_sites_own_region_and_address_outlast_its_join_string(start):
    start({"join": join(), "region": "PJM", "coordinator": "tunnel:1"})
    again, moved = start({"join": join()}), start({"join": join(address="new:7300")})
    assert [(one.region, one.address) for one in (again, moved)] == [("PJM", "tunnel:1"), ("PJM", None)]


def test_the_join_strings_region_is_remembered_until_another_names_one(start):
    given = [{"join": join()}, {}, {"join": join(region="")}, {"join": join(region="DE")}, {}]
    assert [start(one).region for one in given] == ["CISO", "CISO", "CISO", "DE", "DE"]


def test_a_join_whose_options_fail_keeps_the_old_ones_and_its_new_region(start):
    start({"join": join(), "device": "cpu"})
    start({"join": join(region="DE"), "device": "typo"}, work=False)
    assert ((options := start({})).device, options.region) == ("cpu", "DE")


def test_a_cap_with_no_room_for_a_job_is_refused_before_it_is_saved(start):
    with pytest.raises(LowtideError, match=r"--monthly-cap.*over 230 kB"):
        start({"join": join(), "monthly-cap": "200kB"})
