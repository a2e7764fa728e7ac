"""What `frugalfed explain` writes: a heat map for each image, and a sheet that lists them."""

from pathlib import Path

from frugalfed.core.files import write_bytes
from frugalfed.core.parallel import long_job
from frugalfed.data.cells import write_csv
from frugalfed.data.images import Unreadable, as_png, decode
from frugalfed.nn.explain import heat_map
from frugalfed.nn.given_images import pixels_of
from frugalfed.nn.predict import Predictor
from frugalfed.nn.prediction_sheet import Warn

SHEET = "heat-maps.csv"
COLUMNS = ["image", "class", "heat_map", "covered", "model"]


def write_heat_maps(
    model: Predictor, images: dict[str, Path], out: Path, of_class: str | None, warn: Warn
) -> list[float]:
    """Write the maps and the sheet. Return the share of its score that each map covers."""
    inputs = model.saved.blueprint.preprocessing
    cells = {name: ["", "", ""] for name in images}
    covered = []
    with long_job("Heat maps", len(images)) as advance:
        for name, path in images.items():
            advance(1)
            try:
                heat = heat_map(model, pixels_of(path, name, inputs), of_class)
                picture = decode(path, decoder=inputs.decoder)
            except Unreadable as error:
                warn(f"{error} It has no heat map.")
                continue
            if heat.unfamiliar and of_class is None:
                warn(f"{path} is unfamiliar, so it has no label to explain. --class draws a map.")
                continue
            file = f"{name}.heat.png"
            write_bytes(out / file, as_png(heat.over(picture)))
            cells[name] = [heat.name, file, f"{heat.covered:.2f}"]
            covered.append(heat.covered)
    rows = [[name, *own, model.saved.name] for name, own in cells.items()]
    write_csv(out / SHEET, [COLUMNS, *rows])
    return covered
