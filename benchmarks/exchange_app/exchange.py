"""A Flower app that times empty exchanges, and then the peer's rounds without their training."""

import json
import time
from pathlib import Path

from flwr.app import ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp

client = ClientApp()
server = ServerApp()


def resnet18():
    import torchvision  # only where it is needed, or an empty exchange would wait for it

    return torchvision.models.resnet18(num_classes=10)


@client.query()
def nothing(message: Message, context: Context) -> Message:
    return Message(RecordDict(), reply_to=message)


@client.train()
def no_training(message: Message, context: Context) -> Message:
    model = resnet18()
    model.load_state_dict(message.content.array_records["arrays"].to_torch_state_dict())
    content = {"arrays": ArrayRecord(model.state_dict()), "n": MetricRecord({"num-examples": 1})}
    return Message(RecordDict(content), reply_to=message)


@server.main()
def main(grid: Grid, context: Context) -> None:
    from flwr.serverapp.strategy import FedAvg

    rounds, empty, peer = int(context.run_config["rounds"]), [], []
    for _ in range(rounds):
        tasks = [Message(RecordDict(), node, "query") for node in grid.get_node_ids()]
        for sent in grid.push_messages(tasks):
            while not grid.pull_messages([sent]):  # sooner than Flower's own wait would look
                time.sleep(0.1)
        empty.append(time.perf_counter())

    def ended(round_: int, arrays: ArrayRecord) -> None:
        peer.append(time.perf_counter())

    initial = ArrayRecord(resnet18().state_dict())
    FedAvg(fraction_evaluate=0).start(grid, initial, rounds, evaluate_fn=ended)
    Path(str(context.run_config["out"])).write_text(json.dumps([empty, peer[1:]]))
