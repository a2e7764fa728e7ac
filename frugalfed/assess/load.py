"""Opening a trained model."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from frugalfed.nn.blueprint import MODEL_FILE, SavedModel

if TYPE_CHECKING:
    from frugalfed.nn.network import ModelFactory
    from frugalfed.nn.predict import Predictor


def load(
    run: str | PathLike[str],
    cycle: int | None = None,
    *,
    device: str = "auto",
    model: "ModelFactory | None" = None,
) -> "Predictor":
    """A model file, or a run's latest model, or that of one of its cycles.

    `model` is the function that `simulate` was given, if it was given one.
    """
    path = Path(run)
    if cycle is not None or not (path.is_file() or (path / MODEL_FILE).exists()):
        from frugalfed.results.run_folder import find_model  # slow to import

        path = find_model(path, cycle)
    saved = SavedModel.read(path)

    # A wrong path is reported without the wait for torch.
    from frugalfed.nn.device import pick_device
    from frugalfed.nn.predict import Predictor

    return Predictor(saved, pick_device(device), model)
