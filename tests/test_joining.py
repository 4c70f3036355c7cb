import numpy as np

from lowtide import wire
from lowtide.wire import coordinator_pb2 as pb
from lowtide_coordinator.rpc import read_hello
from tests.engine.rig import hello


def test_agents_of_one_task_share_its_description():
    sent = [hello(name, {"w": np.zeros(size, np.float32)}) for name, size in (("a", 3), ("b", 3), ("c", 4))]
    sent[0] = sent[0].model_copy(update={"held_digest": "1" * 64, "first_digest": "2" * 64})
    a, b, c = (read_hello(wire.to_proto(one, pb.Hello)) for one in sent)
    assert [a, b, c] == sent and a.task is b.task
