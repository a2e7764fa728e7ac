"""A Flower app that leaves a file wherever its ClientApp runs, naming that node's home."""

import os
import time
from pathlib import Path

from flwr.app import Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp

client = ClientApp()
server = ServerApp()


@client.query()
def mark(message, context):
    Path(context.run_config["marks"], str(context.node_id)).write_text(os.environ["FLWR_HOME"])
    return Message(RecordDict(), reply_to=message)


@server.main()
def main(grid, context):
    while len(nodes := list(grid.get_node_ids())) < 2:
        time.sleep(0.1)
    for reply in grid.send_and_receive([Message(RecordDict(), node, "query") for node in nodes]):
        with Path(context.run_config["marks"]).with_name("replies").open("a") as file:
            print([dict(record) for record in reply.content.values()], file=file)
