"""Pictures as the page gets them: without a file's name or any metadata."""

import json
import math
from collections.abc import Callable
from typing import Annotated, TypeVar

import numpy as np
from fastapi import Response
from PIL import Image, ImageOps
from pydantic import BaseModel, Field, NonNegativeInt

from frugalfed.client.page.desk import Seat
from frugalfed.client.page.guard import Refused
from frugalfed.client.page.review import HeatMap
from frugalfed.client.page.viewing import CHANGED, View, Viewing, views_of
from frugalfed.data import images
from frugalfed.data.cases import Case
from frugalfed.data.picture import Between, Depth
from frugalfed.data.volume_scale import HOUNSFIELD
from frugalfed.data.volumes import Volume

T = TypeVar("T")

SCREEN_SIDE = 1600  # of a lone view, until someone zooms, which loads the original
HEAT_OPACITY = 0.6
LEVELS = 2**16 - 1
# The values that the light controls can reach. Those beyond are cut off, or else one outlier would
# leave few levels for the rest.
HOUNSFIELD_REACH = (-2048.0, 30720.0)
WINDOWS_OF_REACH = 16


class Wanted(BaseModel):
    """Which picture of a case, and how large."""

    view: NonNegativeInt | None = None  # None is all of them in one picture
    frame: NonNegativeInt | None = None  # None is the one to show first
    side: Annotated[int, Field(ge=1, le=2**16)] | None = None
    original: bool = False

    def longest_side(self, views: int) -> int | None:
        """By default a case's views share the pixels of one screen."""
        if self.original:
            return None
        return self.side or round(SCREEN_SIDE / math.sqrt(views))


def png(viewing: Viewing, seat: Seat, case: Case, wanted: Wanted) -> Response:
    views = views_of(case)
    side = wanted.longest_side(len(views))
    if wanted.view is None and len(views) > 1:
        picture, window = _side_by_side(viewing, views, side or SCREEN_SIDE), None
    else:
        picture, window = _frame(viewing, seat, case, wanted, _with_window)
    about = {
        "reduced": side is not None and max(picture.size) > side,
        "window": window and {"black": window.black, "white": window.white, "unit": HOUNSFIELD},
        "views": viewing.described(views),
    }
    headers = {"X-Picture": json.dumps(about)}
    return Response(images.as_png(picture, side), media_type="image/png", headers=headers)


def _frame(
    viewing: Viewing, seat: Seat, case: Case, wanted: Wanted, read: Callable[[Volume, int], T]
) -> T:
    views = views_of(case)
    if (wanted.view or 0) >= len(views):
        raise Refused(404, CHANGED)
    part, at = views[wanted.view or 0].locate(wanted.frame)
    if wanted.frame is None or part.frames == 1:
        return viewing.once(part, lambda volume: read(volume, at))
    return read(viewing.kept(seat, case, part), at)


def _with_window(volume: Volume, at: int) -> tuple[Image.Image, Between | None]:
    return volume.picture(at), volume.ct_window()


def _side_by_side(viewing: Viewing, views: list[View], side: int) -> Image.Image:
    """The first frame of each view, since an answer in the grid is about them all."""
    columns = math.ceil(math.sqrt(len(views)))
    cell = max(1, side // columns)

    def first(view: View) -> Image.Image:
        part, at = view.locate(None)
        picture = viewing.once(part, lambda volume: volume.picture(at))
        return ImageOps.contain(picture, (cell, cell))

    pictures = list(map(first, views))
    width = max(picture.width for picture in pictures)
    height = max(picture.height for picture in pictures)
    whole = Image.new("RGB", (columns * width, math.ceil(len(views) / columns) * height))
    for index, picture in enumerate(pictures):
        row, column = divmod(index, columns)
        whole.paste(picture, (column * width, row * height))
    return whole


def depth(viewing: Viewing, seat: Seat, case: Case, wanted: Wanted) -> Response:
    """16-bit levels, each of which stands for the value `low + level * step`. Empty for 8 bits."""
    views = len(views_of(case))
    is_one_frame = wanted.view is not None or views == 1
    found = _frame(viewing, seat, case, wanted, Volume.depth) if is_one_frame else None
    if found is None:
        return Response(status_code=204)
    return _levels(found, wanted.longest_side(views))


def _levels(found: Depth, side: int | None) -> Response:
    darker, brighter = sorted([found.black, found.white])
    margin = WINDOWS_OF_REACH * (brighter - darker or 1)
    reach = HOUNSFIELD_REACH if found.unit == HOUNSFIELD else (darker - margin, brighter + margin)
    values = np.atleast_3d(found.values.clip(*reach))
    planes = [Image.fromarray(plane) for plane in values.transpose(2, 0, 1)]
    if side is not None:
        for plane in planes:
            plane.thumbnail((side, side), Image.Resampling.BILINEAR)
    low = float(values.min())
    step = (float(values.max()) - low or 1) / LEVELS
    reduced = np.dstack([np.asarray(plane) for plane in planes])
    levels = ((reduced - low) / step).round().clip(0, LEVELS).astype("<u2")
    about = {
        "width": planes[0].width,
        "height": planes[0].height,
        "low": low,
        "step": step,
        "black": float(found.black),
        "white": float(found.white),
        "unit": found.unit,
    }
    headers = {"X-Depth": json.dumps(about)}
    return Response(levels.tobytes(), media_type="application/octet-stream", headers=headers)


def heat(found: HeatMap) -> Response:
    """A picture to lay over the image: clear where nothing speaks for the class, to yellow."""
    values = np.nan_to_num(found.values).clip(min=0)
    strength = values / (values.max() or 1)
    red = np.ones_like(strength)
    channels = np.dstack([red, strength**2, np.zeros_like(strength), HEAT_OPACITY * strength])
    picture = Image.fromarray((255 * channels).round().astype(np.uint8))
    headers = {"X-Caption": json.dumps(found.caption)}
    return Response(images.as_png(picture, SCREEN_SIDE), media_type="image/png", headers=headers)
