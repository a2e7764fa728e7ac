from sklearn.datasets import load_digits
from torch import nn

import frugalfed


def my_model(channels, size, classes):
    return nn.Sequential(
        nn.Flatten(), nn.Linear(channels * size * size, 64), nn.ReLU(), nn.Linear(64, classes)
    )


def least_confident(pool, budget, rng):
    return pool.scores().probs.amax(dim=1).argsort()[:budget]


digits = load_digits()
data = frugalfed.Dataset.from_arrays((digits.images * 15).astype("uint8"), digits.target)

result = frugalfed.simulate(
    "strategy=fedavg rounds=15 augment.padding=0",
    model=my_model,
    dataset=data,
    query=least_confident,
)
print(result.accuracy, [cycle.labels for cycle in result.cycles], result.run_dir)
