from scripts import dashboards


def test_the_dashboards_are_what_grafanas_sdk_builds():
    assert {path.name: path.read_text() for path in dashboards.FOLDER.iterdir()} == dashboards.built()
