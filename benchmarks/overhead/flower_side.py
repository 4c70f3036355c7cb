"""Flower's fastest path: `start_server` with FedAvg, and `start_client`. It runs in its own environment.

Usage: server PORT CLIENTS PARAMS ROUNDS, or clients PORT CLIENTS PARAMS
"""

import sys

import flwr
import numpy as np

from benchmarks.overhead.workload import TURN, Deltas, run_fleet, shapes


def server(port: int, clients: int, params: int, rounds: int) -> None:
    class Strategy(flwr.server.strategy.FedAvg):
        def evaluate(self, server_round: int, parameters: object) -> None:
            if server_round:
                print("round", file=sys.stderr, flush=True)

    model = [np.zeros(shape, np.float32) for shape in shapes(params).values()]
    strategy = Strategy(
        fraction_evaluate=0,
        min_fit_clients=clients,
        min_available_clients=clients,
        initial_parameters=flwr.common.ndarrays_to_parameters(model),
        on_fit_config_fn=lambda round_: {"round": round_},
        accept_failures=False,
    )
    del model
    config = flwr.server.ServerConfig(num_rounds=rounds)
    flwr.server.start_server(server_address=f"127.0.0.1:{port}", config=config, strategy=strategy)


def clients(port: int, count: int, params: int) -> None:
    deltas = Deltas(params)

    class Client(flwr.client.NumPyClient):
        def __init__(self, index: int) -> None:
            self.index = index

        def fit(self, parameters: object, config: dict) -> tuple[list[np.ndarray], int, dict]:
            with TURN:
                return list(deltas.of(self.index, config["round"]).values()), 100, {}

    def run(index: int) -> None:
        flwr.client.start_client(server_address=f"127.0.0.1:{port}", client=Client(index).to_client())

    run_fleet(run, count)


if __name__ == "__main__":
    {"server": server, "clients": clients}[sys.argv[1]](*map(int, sys.argv[2:]))
