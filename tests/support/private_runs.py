"""Small private runs, with noise that repeats and stops in the middle."""

import numpy as np
from kit import frozen_cnn, tiny

from frugalfed.client.private import noise
from frugalfed.results.run_folder import RunFolder

PRIVATE = "strategy=private strategy.pictures=16 query=doubt privacy.epsilon=8"
WHOLE = 0.6002  # the deviation at that epsilon


def private(*overrides, **parts):
    return tiny(*frozen_cnn(), PRIVATE, *overrides, **parts)


def same_noise(patch):
    patch.setattr(noise, "os", type("System", (), {"urandom": np.random.default_rng(0).bytes}))


def stop_at(patch, *places):
    append, places = RunFolder.append_metrics, list(places)

    def stopping(folder, line):
        if places and places[0] == (line["cycle"], line["round"]):
            places.pop(0)
            raise KeyboardInterrupt
        append(folder, line)

    patch.setattr(RunFolder, "append_metrics", stopping)
