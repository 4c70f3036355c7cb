"""Who is let in, over real TLS, and where secrets may be found."""

import json
import shutil
import socket
import ssl
import stat
import time
from contextlib import suppress

import grpc
import httpx
import pytest

from lowtide import addresses, invitation, wire
from lowtide.errors import LowtideError
from lowtide.wire import coordinator_pb2 as pb
from lowtide_agent import enrolment
from lowtide_agent.line import Line
from lowtide_cli.asking import Coordinator
from lowtide_coordinator import certificates
from tests.browser import chromium
from tests.commands.links import Pusher, Serving
from tests.commands.puppets import CLOSED, Puppet, exported, ledger
from tests.engine.rig import w


def codes(route, secret):
    """What each of an agent's calls gives."""
    line, found = Line(route), set()
    stub, metadata = line._stub, wire.bearing(secret) if secret else None
    for call in (
        lambda: next(stub.Join(pb.JoinRequest(), metadata=metadata)),
        lambda: stub.Heartbeat(pb.Pulse(), metadata=metadata),
        lambda: next(stub.Download(pb.DownloadRequest(), metadata=metadata)),
        lambda: stub.Submit(pb.Submission(), metadata=metadata),
        lambda: stub.Upload(iter([pb.UploadPart()]), metadata=metadata),
    ):
        with pytest.raises(grpc.RpcError) as caught:
            call()
        found.add(caught.value.code().name)
    line.close()
    return found


def bearing(secret):
    return {"Authorization": f"Bearer {secret}"}


def test_only_a_live_join_string_enrols_and_only_a_credential_calls(office, tmp_path):
    coordinator = office()
    once, cancelled, brief = (
        coordinator.token(uses=1),
        coordinator.token(),
        coordinator.token(expires="0.01s"),
    )
    _, route = coordinator.enrol("a", once)
    admin = (coordinator.state / "admin.token").read_text().strip()
    for secret in (None, "x" * 64, route.credential[:-1], invitation.read(once).secret, admin):
        assert codes(route, secret) == {"UNAUTHENTICATED"}

    forged, stolen = invitation.read(once), invitation.read(once)
    forged.secret, stolen.secret = "guess", route.credential
    time.sleep(0.02)
    for join, why in (
        (once, "used up"),
        (brief, "expired"),
        (invitation.write(forged), "unknown"),
        (invitation.write(stolen), "unknown"),
    ):
        with pytest.raises(LowtideError, match=why):
            coordinator.enrol("b", join)
    with pytest.raises(LowtideError, match="'a' is already enrolled"):
        enrolment.enrol(tmp_path / "elsewhere", "a", invitation.read(cancelled))

    # Its answer was lost, so it asks again. Later it is given a new join string.
    (enrolment.folder_of(tmp_path / "agents", "a") / "credential.json").unlink()
    assert coordinator.enrol("a", once)[1] == route
    assert coordinator.enrol("a", cancelled)[1] != route and codes(route, route.credential) == {
        "UNAUTHENTICATED"
    }
    coordinator.ask("DELETE", "/tokens")
    with pytest.raises(LowtideError, match="cancelled"):
        coordinator.enrol("b", cancelled)

    with (
        grpc.insecure_channel(coordinator.address, wire.CHANNEL_OPTIONS) as plain,
        pytest.raises(grpc.RpcError, match="UNAVAILABLE"),
    ):
        plain.unary_unary("/lowtide.Coordinator/Heartbeat")(b"")


def test_an_agent_acts_only_as_itself_and_is_shut_out_at_once(office, lowtide):
    coordinator = office()
    coordinator.submit(run={"min_clients": 3}, aggregation={"method": "fedavg"})
    coordinator.enrol("b", join := coordinator.token())
    with (
        Puppet(coordinator, "a", w(0)) as a,
        Puppet(coordinator, "b", w(0)) as b,
        Puppet(coordinator, "c", w(0)) as c,
    ):
        a.send(a.job(), w(0))
        jobs = [puppet.job() for puppet in (a, b, c)]
        assert b.send(jobs[0], w(9)) == CLOSED
        with pytest.raises(grpc.RpcError, match="NOT_FOUND"):
            next(b.call("Download", pb.DownloadRequest(job=a.ref(jobs[0]))))
        with pytest.raises(grpc.RpcError, match="credential is that of 'b'"):
            next(b.call("Join", a.request))

        assert b.send(jobs[1], w(2)) == ""
        assert lowtide("agents --revoke b --revoke c").ends().stdout.count("revoked") == 2
        for puppet in (b, c):
            with pytest.raises(LowtideError, match="revoked"):
                puppet.job()
        assert codes(b.route, b.route.credential) == {"UNAUTHENTICATED"}
        with pytest.raises(LowtideError, match="cancelled"):
            coordinator.enrol("b-in-disguise", join)
        coordinator.kill()
        coordinator = office()
        assert codes(c.route, c.route.credential) == {"UNAUTHENTICATED"}
        a.send(jobs[0], w(1))
        assert coordinator.ended()["state"] == "finished"
    assert exported(coordinator.state, "runs/1") == 1
    rows = [row for row in ledger(coordinator.state / "runs/1") if row["kind"] == "train"]
    assert {row["client"]: row["outcome"] for row in rows} == {"a": "accepted", "b": "unused", "c": "lost"}


def test_an_agent_that_joins_without_end_is_slowed(office):
    with Puppet(office(), "a", w(0)) as a, pytest.raises(grpc.RpcError, match="RESOURCE_EXHAUSTED"):
        a.next_instruction()
        line = Line(a.route)
        while True:
            with pytest.raises(grpc.RpcError) as caught:
                next(line._stub.Join(pb.JoinRequest(), metadata=wire.bearing(a.route.credential)))
            if caught.value.code().name != "FAILED_PRECONDITION":
                raise caught.value


def test_an_impostor_is_told_nothing(office, lowtide, tmp_path):
    real = office("--http=0.0.0.0:0", "--advertise=127.0.0.1")
    join, _ = real.token(), real.enrol("a")
    shutil.copy(real.state / "admin.json", tmp_path)
    real.kill()
    assert "No coordinator is running" in lowtide("status").ends(1).stderr

    impostor = office("--state=other", f"--http=0.0.0.0:{real.url.rpartition(':')[2]}")
    with pytest.raises(LowtideError, match="not the coordinator that made this join string"):
        impostor.enrol("b", join)
    Serving(Pusher("a", 1), real).says("not the coordinator that it enrolled with")
    assert "is not the coordinator of" in lowtide("status --credential admin.json").ends(1).stderr
    assert impostor.ask("GET", "/agents") == []


@pytest.mark.parametrize("host", ["127.0.0.1", "0.0.0.0"])
def test_http_needs_the_admin_credential_and_beyond_loopback_tls(office, host):
    coordinator = office(f"--http={host}:0", "--advertise=localhost")
    coordinator.submit(run={"min_clients": 2})
    agent = Serving(Pusher("private-name", 1), coordinator)
    coordinator.progress(lambda now: now["clients_online"])
    admin, metrics = (
        (coordinator.state / f"{name}.token").read_text().strip() for name in ("admin", "metrics")
    )
    strangers = [
        enrolment.saved(agent.folder).credential,
        invitation.read(coordinator.token()).secret,
        metrics,
        "x",
    ]
    trust = ssl.create_default_context(cafile=coordinator.state / "ca.crt")
    trust.verify_flags |= ssl.VERIFY_X509_STRICT
    with httpx.Client(base_url=coordinator.url, verify=trust, trust_env=False) as http:
        paths = http.get("/openapi.json", headers=bearing(admin)).json()["paths"]
        routes = [
            (verb, path.format(run=1, name="ledger.csv"))
            for path in paths
            for verb in paths[path]
            if "/api/" in path
        ]
        for headers in ({}, {"Cookie": f"token={admin}"}, *map(bearing, strangers)):
            for verb, path in [*routes, ("get", "/openapi.json"), ("get", "/healthz/../api/v1/runs")]:
                assert http.request(verb, path, headers=headers).status_code == 401
        assert len(routes) > 10 and coordinator.run()["state"] == "running"
        assert http.get("/healthz").json() == {"status": "ok"}
        text = http.get("/metrics", headers=bearing(metrics)).text
        assert "lowtide_agents_online 1.0" in text and "private-name" not in text and "CAISO_PGE" not in text
        assert http.get("/metrics").status_code == (200 if host == "127.0.0.1" else 401)
        assert http.post("/api/v1/runs", headers=bearing(admin), content=iter([b"{}"])).status_code == 411
        if host == "127.0.0.1":
            assert http.get("/metrics", headers={"Host": "elsewhere.example"}).status_code == 400
            with socket.create_connection(addresses.parse(coordinator.url.removeprefix("http://"))) as raw:
                head = f"Host: localhost\r\nAuthorization: Bearer {admin}\r\nContent-Length: {10**12}"
                raw.sendall(f"POST /api/v1/runs HTTP/1.1\r\n{head}\r\n\r\n".encode())
                assert b" 413 " in raw.recv(100)
        else:
            with pytest.raises(httpx.TransportError):
                http.get(f"{coordinator.url.replace('https', 'http')}/healthz")
            assert (
                Coordinator(None, coordinator.state / "admin.json").ask("GET", "/status")["agents_online"]
                == 1
            )


def test_a_web_page_cannot_drive_or_read_a_loopback_coordinator(office, tmp_path):
    coordinator = office()
    coordinator.submit()
    (tmp_path / "page.html").write_text(
        f'<form method="post" action="{coordinator.url}/api/v1/runs/1/stop"></form>'
    )
    script = """async url => Promise.all([
        fetch(url + "/api/v1/runs/1/stop", {method: "POST", mode: "no-cors", credentials: "include"}),
        fetch(url + "/api/v1/agents"),
        fetch(url + "/metrics"),
    ].map(asked => asked.then(answer => answer.text(), () => "")))"""
    with chromium() as browser:
        (page := browser.new_page()).goto((tmp_path / "page.html").as_uri())
        assert page.evaluate(script, coordinator.url) == ["", "", ""]
        with page.expect_navigation() as sent:
            page.evaluate("document.forms[0].submit()")
        assert sent.value.status == 401
    assert coordinator.run()["state"] == "running"


def test_the_operators_own_certificates(office, lowtide, tmp_path):
    authority, folder = certificates.new_authority(), tmp_path / "tls"
    server = certificates.new_server(authority, ["fl.example"])
    folder.mkdir()
    for name, text in {"ca.crt": authority, "tls.crt": server, "tls.key": server}.items():
        (folder / name).write_text(text)
    wrong = lowtide("coordinator --listen 0 --http 0 --secrets tls --advertise other.example")
    assert "Hostname mismatch" in wrong.ends(1).stderr

    coordinator = office("--secrets=tls", "--advertise=fl.example")
    join = coordinator.token(address=coordinator.address.replace("fl.example", "127.0.0.1"))
    assert coordinator.enrol("a", join)[1].authority in authority
    assert not (coordinator.state / "authority.pem").exists()


def test_an_agent_needs_no_flags_again_and_secrets_stay_in_private_files(office, lowtide, tmp_path):
    coordinator = office()
    join = lowtide("token --region CAISO_PGE").ends().stdout.strip()
    first = lowtide("agent --index 0 --join", f"{join[:70]}\n{join[70:]}")
    first.says("Connected to")
    assert join[20:60] not in "".join(first.processes()[0].cmdline())
    assert "another --name or --state" in lowtide("agent").ends(1).stderr
    first.kill()

    (tmp_path / "run.toml").rename(tmp_path / "kept.toml")
    assert "run.toml: No such file" in lowtide("agent").ends(1).stderr
    shutil.copy(tmp_path / "kept.toml", tmp_path / "run.toml")
    second = lowtide("agent")
    assert (
        lowtide("submit run.toml --wait --json", run={"min_clients": 1}).summary()["progress"]["round"] == 4
    )
    second.says("client-0+ in CAISO_PGE(.*\n)+The run has finished")
    with socket.socket() as nobody:
        nobody.bind(("127.0.0.1", 0))
        source = f"redis://:hunter2hunter2@127.0.0.1:{nobody.getsockname()[1]}"
        waiting = lowtide("submit run.toml --wait", carbon={"source": source})
        second.says("waits for its carbon feed")
        assert "hunter2" not in "".join(waiting.processes()[0].cmdline())
        shown = json.dumps([coordinator.ask("GET", route) for route in ("/status", "/runs", "/agents")])

    credential = json.loads(next(tmp_path.rglob("credential.json")).read_text())["credential"]
    admin = (coordinator.state / "admin.token").read_text().strip()
    secrets = {"hunter2": 1, "PRIVATE KEY": 2, admin: 2, credential: 1, invitation.read(join).secret: 0}
    for secret, places in secrets.items():
        holders = [
            path for path in tmp_path.rglob("*") if path.is_file() and secret.encode() in path.read_bytes()
        ]
        assert len(holders) == places and secret not in shown, holders
        assert {stat.S_IMODE(path.stat().st_mode) for path in holders} <= {0o600}


def test_a_used_join_string_stays_used_after_its_agent_enrols_again_and_a_restart(office):
    coordinator = office()
    first = coordinator.token(uses=1)
    coordinator.enrol("a", first)
    coordinator.enrol("a", coordinator.token(uses=1))
    coordinator.kill()
    with pytest.raises(LowtideError, match="used up"):
        office().enrol("b", first)


def test_a_standing_token_enrols_until_it_is_voided_or_replaced(office, tmp_path):
    authority, folder = certificates.new_authority(), tmp_path / "given"
    server = certificates.new_server(authority, ["lowtide", "127.0.0.1"])
    folder.mkdir()
    texts = {"ca.crt": authority, "tls.crt": server, "tls.key": server, "join.token": "a" * 40}
    for name, text in texts.items():
        (folder / name).write_text(text)

    def enrols(name, token):
        invited = invitation.from_secrets(folder, coordinator.address)
        invited.secret = token * 40
        with suppress(LowtideError):
            return bool(enrolment.enrol(tmp_path / name, name, invited))
        return False

    coordinator = office("--secrets=given")
    coordinator.ask("DELETE", "/tokens")
    assert enrols("one", "a") and enrols("two", "a") and not enrols("three", "b")
    coordinator.ask("DELETE", "/agents?name=one")
    coordinator.kill()
    coordinator = office("--secrets=given")
    assert "has been voided" in coordinator.stderr and not enrols("three", "a")
    for letter, before in (("b", "a"), ("c", "b")):
        coordinator.kill()
        (folder / "join.token").write_text(letter * 40)
        coordinator = office("--secrets=given")
        assert enrols(f"new-{letter}", letter) and not enrols(f"old-{letter}", before)
    assert enrols("two", "c")
