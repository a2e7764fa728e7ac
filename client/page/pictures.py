"""Pictures as the page gets them: without a name or any metadata."""

import json
from pathlib import Path

import numpy as np
from fastapi import HTTPException, Response
from PIL import Image

from frugalfed.client.page.review import HeatMap
from frugalfed.client.site import cache
from frugalfed.client.site.folder import SiteFolder
from frugalfed.client.site.scan import scan
from frugalfed.data import images

SCREEN_SIDE = 1600  # until someone zooms, which loads the original
HEAT_OPACITY = 0.6
LEVELS = 2**16 - 1
# The values that the light controls can reach. Those beyond are cut off, or else one outlier would
# leave few levels for the rest.
HOUNSFIELD_REACH = (-2048.0, 30720.0)
WINDOWS_OF_REACH = 16


def _source(site: SiteFolder, image: str) -> tuple[Path, bytes]:
    if (found := cache.source(site, image)) is None:
        scan(site)  # it has moved, or its request ends as gone
        found = cache.source(site, image)
    if found is None:
        raise HTTPException(404, "This image has gone.")
    return found


def png(site: SiteFolder, image: str, side: int | None) -> Response:
    picture = images.decode(*_source(site, image))
    reduced = side is not None and max(picture.size) > side
    headers = {"X-Reduced": str(int(reduced))}
    return Response(images.as_png(picture, side), media_type="image/png", headers=headers)


def depth(site: SiteFolder, image: str, side: int | None) -> Response:
    """16-bit levels, each of which stands for the value `low + level * step`. Empty for 8 bits."""
    if (found := images.depth(*_source(site, image))) is None:
        return Response(status_code=204)
    darker, brighter = sorted([found.black, found.white])
    margin = WINDOWS_OF_REACH * (brighter - darker or 1)
    reach = HOUNSFIELD_REACH if found.unit == "HU" else (darker - margin, brighter + margin)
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
