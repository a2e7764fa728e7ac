"""CBAFed in a ServerApp of your own, under Flower's stock `start()`."""

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

import frugalfed
from frugalfed.protocol.messages import from_arrays
from frugalfed.strategies.cbafed import CBAFed

app = ServerApp()


@app.main()
def main(grid: Grid, context: Context) -> None:
    settings = frugalfed.configure(
        "strategy=cbafed query=none", str(context.run_config["overrides"])
    )
    federation = frugalfed.connect(grid, settings)
    strategy = CBAFed(federation)
    result = strategy.start(grid, federation.initial_arrays(), num_rounds=strategy.rounds)

    weights = from_arrays(result.arrays)
    federation.network.load(weights)  # federation.network.module is now the trained model
    print("model_sha256", federation.network.layout.sha256(weights))
