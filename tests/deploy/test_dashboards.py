import pytest


def test_the_dashboards_are_what_grafanas_sdk_builds():
    pytest.importorskip("grafana_foundation_sdk", reason="it needs Python 3.11")
    from scripts import dashboards

    assert {path.name: path.read_text() for path in dashboards.FOLDER.iterdir()} == dashboards.built()
