"""What `frugalfed explain` writes: heat maps for each case, and a sheet that lists them."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from frugalfed.core.files import write_bytes
from frugalfed.core.parallel import long_job
from frugalfed.data.cases import Case
from frugalfed.data.cells import write_csv
from frugalfed.data.frames import CaseFrames
from frugalfed.data.images import Unreadable, as_png, decode
from frugalfed.nn.explain import HeatMap, heat_maps, side_by_side
from frugalfed.nn.predict import Predictor
from frugalfed.nn.prediction_sheet import CASE, Warn, are_joined

SHEET = "heat-maps.csv"
COLUMNS = ["image", "class", "heat_map", "covered", "model"]


def write_heat_maps(
    model: Predictor,
    root: Path,
    cases: Sequence[Case],
    out: Path,
    of_class: str | None,
    warn: Warn,
) -> list[float]:
    """Write the maps and the sheet. Return the share of its score that each map covers."""
    rows = []
    covered = []
    with long_job("Heat maps", len(cases)) as advance:
        for case in cases:
            drawn = _drawn(model, root, case, of_class, warn)
            own = {CASE: case.name, "image": case.cover, "model": model.saved.name}
            for heat, png in drawn:
                file = _file_of(model, case, heat.name)
                write_bytes(out / file, png)
                cells = {"class": heat.name, "heat_map": file, "covered": f"{heat.covered:.2f}"}
                rows.append(own | cells)
                covered.append(heat.covered)
            if not drawn:
                rows.append(own)
            advance(1)
    header = [CASE] * are_joined(cases) + COLUMNS
    write_csv(out / SHEET, [header, *([row.get(name, "") for name in header] for row in rows)])
    return covered


def _drawn(
    model: Predictor, root: Path, case: Case, of_class: str | None, warn: Warn
) -> list[tuple[HeatMap, bytes]]:
    try:
        frames = model.reader.frames(root, case)
        if case.is_image:
            picture = decode(root / case.cover, decoder=model.reader.inputs.decoder)
        else:
            picture = _as_the_model_sees(frames)
    except Unreadable as error:
        warn(f"{error} It has no heat map.")
        return []
    maps = heat_maps(model, frames, of_class)
    if of_class is None and any(heat.unfamiliar for heat in maps):
        warn(f"{case.name} is unfamiliar, so it has no label to explain. --class draws a map.")
        return []
    return [(heat, as_png(heat.over(picture))) for heat in maps]


def _as_the_model_sees(frames: CaseFrames) -> Image.Image:
    sheet = side_by_side(np.moveaxis(frames.pixels, 1, -1))
    return Image.fromarray(sheet[..., 0] if sheet.shape[-1] == 1 else sheet)


def _file_of(model: Predictor, case: Case, name: str) -> str:
    """After a file of the case, since a sheet's name for it may be any text."""
    if not model.saved.blueprint.form.findings:
        return f"{case.cover}.heat.png"
    plain = re.sub(r"\W+", "_", name)
    return f"{case.cover}.{model.classes.index(name) + 1}-{plain}.heat.png"
