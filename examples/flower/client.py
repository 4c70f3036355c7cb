"""An ordinary Flower client. Nothing here knows of Lowtide."""

import torch
from flwr.client import ClientApp, NumPyClient
from flwr.common import Context
from torch import nn


def load_data(partition: int):
    """Made-up points around a circle, where yours would read this site's files."""
    points = torch.randn(300 + 150 * partition, 2, generator=torch.Generator().manual_seed(partition))
    labels = (points.norm(dim=1) > 1.2).long()
    return (points[60:], labels[60:]), (points[:60], labels[:60])


class Client(NumPyClient):
    def __init__(self, train, test, learning_rate):
        self.net = nn.Sequential(nn.Linear(2, 64), nn.BatchNorm1d(64), nn.ReLU(), nn.Linear(64, 2))
        self.train, self.test, self.learning_rate = train, test, learning_rate

    def get_parameters(self, config):
        return [value.cpu().numpy() for value in self.net.state_dict().values()]

    def set_parameters(self, parameters):
        self.net.load_state_dict(dict(zip(self.net.state_dict(), map(torch.tensor, parameters), strict=True)))

    def fit(self, parameters, config):
        self.set_parameters(parameters)
        self.net.train()
        optimizer = torch.optim.SGD(self.net.parameters(), lr=self.learning_rate, momentum=0.9)
        points, labels = self.train
        for batch in torch.randperm(len(points)).split(30):
            optimizer.zero_grad()
            (loss := nn.functional.cross_entropy(self.net(points[batch]), labels[batch])).backward()
            optimizer.step()
        return self.get_parameters({}), len(points), {"train_loss": loss.item()}

    def evaluate(self, parameters, config):
        self.set_parameters(parameters)
        points, labels = self.test
        with torch.no_grad():
            logits = self.net.eval()(points)
        accuracy = (logits.argmax(1) == labels).float().mean().item()
        return nn.functional.cross_entropy(logits, labels).item(), len(points), {"accuracy": accuracy}


def client_fn(context: Context):
    train, test = load_data(context.node_config["partition-id"])
    return Client(train, test, context.run_config["learning-rate"]).to_client()


app = ClientApp(client_fn=client_fn)
