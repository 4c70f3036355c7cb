"""Local stand-ins for the outside services, which answer as documented or as a test tells them to."""

import base64
import json
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from lowtide.units import format_time

TOKEN, USER, PASSWORD = "maps-s3cret", "ada", "watt-s3cret"
HANG, DRIBBLE, CUT = "hang", "dribble", "cut"


class Mock(ThreadingHTTPServer):
    """`answer(path, query, headers)` gives a status, or a body. `faults` has lists of those to give first."""

    def __init__(self, answer):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer, self.url = answer, f"http://127.0.0.1:{self.server_port}"
        self.faults, self.asked, self.closing = {}, [], threading.Event()

    def count(self, ending):
        return sum(path.endswith(ending) for path, _ in self.asked)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        mock, url = self.server, urlsplit(self.path)
        mock.asked.append((url.path, query := dict(parse_qsl(url.query))))
        faults = mock.faults.get(url.path.rpartition("/")[2])
        answer = faults.pop(0) if faults else mock.answer(url.path, query, self.headers)
        with suppress(ConnectionError):
            self._send(*answer if isinstance(answer, tuple) else (answer, {}))

    def _send(self, answer, headers):
        if answer == HANG:
            self.server.closing.wait()
            return
        body = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
        self.send_response(answer if isinstance(answer, int) else 200)
        for name, value in (
            {"content-length": 10**6 if answer in (DRIBBLE, CUT) else len(body)} | headers
        ).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)
        while answer == DRIBBLE and not self.server.closing.wait(0.02):
            self.wfile.write(b" ")

    def log_message(self, *_):
        pass


@contextmanager
def serving(answer):
    with Mock(answer) as mock:
        threading.Thread(target=mock.serve_forever, args=[0.01], daemon=True).start()
        yield mock
        mock.closing.set()
        mock.shutdown()


def electricity_maps(path, query, headers):
    """200 for a day up to now, or 260 over the life cycle, and 50 in the forecast."""
    if headers["auth-token"] != TOKEN:
        return 401
    if query["zone"] not in ("US-CAL-CISO", "DE"):
        return 404
    hour_s, kind = time.time() // 3600 * 3600, query.get("emissionFactorType", "lifecycle")
    if path == "/v3/carbon-intensity/forecast":
        points = [{"carbonIntensity": 50, "datetime": format_time(hour_s + n * 3600)} for n in range(25)]
        return {"zone": query["zone"], "forecast": points}
    point = {"carbonIntensity": 200 if kind == "direct" else 260, "emissionFactorType": kind}
    return {
        "zone": query["zone"],
        "history": [point | {"datetime": format_time(hour_s - n * 3600)} for n in range(24)],
    }


class WattTime:
    """800 lb/MWh in the past, 1,000 now and 100 from then on. Only its latest token is good."""

    def __init__(self):
        self.logins = 0

    def __call__(self, path, query, headers):
        if path == "/login":
            if (
                headers["authorization"]
                != "Basic " + base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
            ):
                return 403
            self.logins += 1
            return {"token": f"token-{self.logins}"}
        if headers["authorization"] != f"Bearer token-{self.logins}":
            return 401
        if (query["region"], query["signal_type"]) != ("CAISO_NORTH", "co2_moer"):
            return 403
        now_s = time.time() // 300 * 300
        steps = {0: 1000} | dict.fromkeys(range(1, 288), 100)
        steps = steps if path == "/v3/forecast" else dict.fromkeys(range(-2000, -1), 800)
        meta = {"region": "CAISO_NORTH", "signal_type": "co2_moer", "units": "lbs_co2_per_mwh"}
        return {
            "data": [
                {"point_time": format_time(now_s + 300 * n), "value": value} for n, value in steps.items()
            ],
            "meta": meta | {"data_point_period_seconds": 300},
        }


def eia(path, query, headers):
    """An hour of two authorities for each half of 2021."""
    month = {"/EIA930_BALANCE_2021_Jan_Jun.csv": "01", "/EIA930_BALANCE_2021_Jul_Dec.csv": "07"}.get(path)
    fuels = ",".join(f"Net Generation (MW) from {fuel}" for fuel in ("Coal", "Natural Gas", "Wind"))
    rows = f'CISO,{month}/13/2021 1:00:00 AM,,"1,000","1,000"\nPJM,{month}/13/2021 1:00:00 AM,10,,\n'
    return f"Balancing Authority,UTC Time at End of Hour,{fuels}\n{rows}".encode() if month else 404
