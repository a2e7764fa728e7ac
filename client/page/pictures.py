"""Pictures as the page gets them: without a name or any metadata."""

import json
from pathlib import Path

import numpy as np
from fastapi import HTTPException, Response
from PIL import Image

from frugalfed.client.site import cache
from frugalfed.client.site.config import CONFIG_FILE
from frugalfed.client.site.folder import SiteFolder
from frugalfed.client.site.scan import scan
from frugalfed.core.errors import InputError
from frugalfed.data import images

SCREEN_SIDE = 1600  # until someone zooms, which loads the original
EXAMPLE_SIDE = 640
LEVELS = 2**16 - 1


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
    """16-bit values, and the two that are usually black and white. Empty for an 8-bit file."""
    if (values := images.full_depth(*_source(site, image))) is None:
        return Response(status_code=204)
    planes = [Image.fromarray(plane) for plane in np.atleast_3d(values).transpose(2, 0, 1)]
    if side is not None:
        for plane in planes:
            plane.thumbnail((side, side), Image.Resampling.BILINEAR)
    low, high = min(float(values.min()), 0), max(float(values.max()), 1)
    scale = LEVELS / (high - low)
    levels = (
        ((np.dstack([np.asarray(plane) for plane in planes]) - low) * scale)
        .round()
        .clip(0, LEVELS)
        .astype("<u2")
    )
    width, height = planes[0].size
    about = {"width": width, "height": height, "black": -low * scale, "white": (1 - low) * scale}
    headers = {"X-Depth": json.dumps(about)}
    return Response(levels.tobytes(), media_type="application/octet-stream", headers=headers)


def example(site: SiteFolder, path: str) -> bytes:
    try:
        return images.as_png(images.decode(site.path / Path(path).expanduser()), EXAMPLE_SIDE)
    except images.Unreadable as error:
        raise InputError(
            f"{site.path / CONFIG_FILE}, guide: {error} "
            "An example's path is absolute, or starts at the site folder."
        ) from None
