"""The coordinator's web page, in Chromium, during a real run."""

import time

import httpx
import pytest
from playwright.sync_api import expect

from lowtide.messages import Battery
from lowtide.tensors import from_safetensors
from lowtide_coordinator.access import page_token
from tests.browser import chromium
from tests.commands.conftest import PATIENCE_S
from tests.commands.links import Pusher, Serving

NAMES = ["<script>alert(1)</script>", "<img src=x onerror=alert(2)>", "pi", "spoilt"]
expect.set_options(timeout=250 * PATIENCE_S)


@pytest.fixture
def page():
    """On leaving, checks that it fits, raised no error, ran nobody's script and kept to its own site."""
    with chromium() as browser:
        page, hosts, errors = browser.new_page(viewport={"width": 1200, "height": 900}), set(), []
        page.on("request", lambda request: hosts.add(httpx.URL(request.url).host))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("dialog", lambda d: d.accept() if d.type == "confirm" else errors.append(d.message))
        yield page
        page.set_viewport_size({"width": 390, "height": 800})
        for _ in range(100):
            if page.evaluate("document.documentElement.scrollWidth") <= 390:
                break
            time.sleep(0.1)
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        assert errors == [] and hosts - {""} == {"127.0.0.1"}


def test_signing_in_watching_and_steering(office, lowtide, page):
    coordinator = office()
    page.goto(coordinator.url)
    page.fill("#token", "wrong é")
    page.click("text=Sign in")
    expect(page.locator("#refusal")).to_contain_text("wrong")
    page.fill("#token", lowtide("page").ends().stdout)
    page.click("text=Sign in")
    expect(page.locator("#activity")).to_contain_text("No run yet")

    for name in NAMES:
        battery = {"battery": lambda: Battery(charge_j=7e6, capacity_j=1e7)} if name == "pi" else {}
        Serving(Pusher(name, 100, before_job=lambda _: time.sleep(0.1)), coordinator, **battery)
    run = {"rounds": 10_000, "min_clients": 4, "clients_per_round": 2}
    coordinator.submit(run=run, carbon={"budget": "90%"}, screening={"exclude": ["spoilt"]})
    coordinator.progress(lambda now: now["round"] > 3)
    expect(page.locator("#activity")).to_contain_text("Training round")
    page.click("#pause")
    expect(page.locator("#activity")).to_have_text("Waiting for the operator to resume it.")
    paused = coordinator.run()["progress"]["round"]
    expect(page.locator("#headlines")).to_contain_text(f"{paused} of 10000")
    expect(page.locator("#rows td:first-child")).to_have_text(sorted(NAMES))
    expect(page.locator("#rows")).to_contain_text(f"Skipped in round {paused}: ")
    expect(page.locator("#rows")).to_contain_text(f"Chosen in round {paused}")
    expect(page.locator("#rows tr", has_text="spoilt")).to_contain_text("Excluded: the operator decided.")
    expect(page.locator("#rows tr", has=page.get_by_text("pi", exact=True))).to_contain_text("70%")
    expect(page.locator("section", has_text="Grid intensity").locator(".legendtext")).to_contain_text(
        "CAISO_PGE"
    )
    (schedule := page.locator("section", has_text="Who trained when")).scroll_into_view_if_needed()
    expect(schedule.locator(".ytick text")).to_have_text([f"{n} · CAISO_PGE" for n in sorted(NAMES)[::-1]])

    page.click("#filters >> text=excluded")
    expect(page.locator("#rows td:first-child")).to_have_text(["spoilt"])
    page.click("#filters >> text=all")
    page.fill("#search", "<SCRIPT")
    expect(page.locator("#rows td:first-child")).to_have_text(NAMES[:1])
    with page.expect_download() as download:
        page.click("#model")
    assert from_safetensors(download.value.path().read_bytes())["w"].any()

    page.click("#resume")
    coordinator.progress(lambda now: now["round"] > paused)
    page.click("#stop")
    expect(page.locator("#state")).to_have_text("stopped")
    page.fill("#search", "")
    expect(page.locator("#rows .pill")).to_have_text(["online"] * 4)
    expect(page.locator("#rows tr", has_text="spoilt")).to_contain_text("Excluded: the operator decided.")
    coordinator.submit(run={"min_clients": 9})
    expect(page.locator("#activity")).to_contain_text("agents to join")
    page.select_option("#runs", "1")
    expect(page.locator("#rows")).to_contain_text("took part")
    coordinator.kill()
    expect(page.locator("#trouble")).to_contain_text("does not answer")


def test_a_link_signs_in_and_its_token_can_do_no_more_than_the_page(office, lowtide, page):
    coordinator = office()
    coordinator.submit()
    page.goto(link := lowtide("page").ends().stdout.strip())
    expect(page.locator("#activity")).to_contain_text("Waiting for agents to join (0 of 1)")
    assert "#" not in page.url

    def status(token, verb, route):
        headers = {"Authorization": f"Bearer {token}"}
        return httpx.request(
            verb, f"{coordinator.url}/api/v1{route}", headers=headers, trust_env=False
        ).status_code

    token, admin = link.partition("#")[2], (coordinator.state / "admin.token").read_text().strip()
    assert status(token, "GET", "/status") == 200
    refused = [("POST", "/runs"), ("POST", "/tokens"), ("POST", "/sign-ins"), ("PATCH", "/runs/1")]
    assert {status(token, *call) for call in [*refused, ("DELETE", "/agents?name=a")]} == {401}
    forged = [page_token(admin, time.time() - 1), page_token("other", time.time() + 99), f"9{token}"]
    assert {status(one, "GET", "/status") for one in forged} == {401}
    page.click("#sign-out")
    expect(page.locator("#sign-in")).to_be_visible()
