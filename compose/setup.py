"""Makes the secrets of compose.yaml once, and gives each service only those that it needs."""

import argparse
import os
import time
from pathlib import Path

from lowtide import files, secret_files
from lowtide.secret_files import ADMIN, AUTHORITY, CHAIN, JOIN, KEY, METRICS
from lowtide_coordinator import access, identity

SECRETS, REDIS, NOBODY = Path("/secrets"), Path("/redis"), 65534
HOME, GRAFANA = SECRETS / "coordinator", SECRETS / "grafana" / "grafana.token"
SHARES = {"agent": [AUTHORITY, JOIN], "prometheus": [AUTHORITY, METRICS], "feed": [METRICS]}


def _certify(folder: Path, host: str) -> None:
    """The feed has an authority of its own, so that it cannot pose as the coordinator."""
    made = identity.own(folder, [host])
    for name in (CHAIN, KEY):
        files.write_secret(folder / name, made.chain.read_text())


def make() -> None:
    for service in ("coordinator", "feed"):
        _certify(SECRETS / service, service)
    for path in (HOME / ADMIN, HOME / METRICS, HOME / JOIN, GRAFANA):
        secret_files.own_token(path)
    for service, names in SHARES.items():
        for name in names:
            files.write_secret(SECRETS / service / name, (HOME / name).read_text())
    files.write_secret(SECRETS / "prometheus" / "feed.crt", (SECRETS / "feed" / AUTHORITY).read_text())
    for path in (*SECRETS.glob("*/*"), *SECRETS.iterdir(), *REDIS.iterdir()):
        os.chown(path, NOBODY, NOBODY)
    for title in ("Page", "Grafana", "Prometheus"):
        print(f"{title:<12}{os.environ[title.upper()]}")
    print("Sign-ins    docker compose run --rm setup sign-ins")


def sign_ins() -> None:
    if not GRAFANA.exists():
        raise SystemExit("There are none yet. Run `docker compose up` first.")
    token = access.page_token(secret_files.read_token(HOME / ADMIN), time.time() + access.PAGE_TOKEN_S)
    print(f"Page     {os.environ['PAGE']}/#{token}")
    print(f"Grafana  {os.environ['GRAFANA']}  admin  {secret_files.read_token(GRAFANA)}")


def renew_join() -> None:
    (HOME / JOIN).unlink(missing_ok=True)
    make()
    print("Now run: docker compose restart coordinator")


if __name__ == "__main__":
    commands = {"make": make, "sign-ins": sign_ins, "renew-join": renew_join}
    parser = argparse.ArgumentParser("docker compose run --rm setup", description=__doc__)
    parser.add_argument("command", choices=commands)
    commands[parser.parse_args().command]()
