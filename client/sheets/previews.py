"""One picture of a case, for an export: its image, or a montage of its views and frames."""

import math
from collections.abc import Iterator, Sequence

from PIL import Image, ImageDraw, ImageOps

from frugalfed.client.site import cache, case_files
from frugalfed.client.site.folder import SiteFolder
from frugalfed.data.cases import Case, spread
from frugalfed.data.images import Unreadable
from frugalfed.data.volumes import Volume

SIDE = 2048
MOST_TILES = 36
SMALLEST_TILE = 256  # so that its caption hides little


def preview(site: SiteFolder, image: str) -> Image.Image | None:
    """None if its files have changed or gone."""
    if (case := case_files.files_of(site, image)) is None:
        return None
    if case.is_image:
        return cache.original(site, image)
    try:
        return montage(list(_tiles(site, case)))
    except Unreadable:
        return None


def _tiles(site: SiteFolder, case: Case) -> Iterator[tuple[Image.Image, str]]:
    parts = [case.parts[at] for at in spread(len(case.parts), MOST_TILES)]
    for part in parts:
        # Any other name is a piece of a file's, which may give away the patient or the diagnosis.
        name = part.name if part.name in site.config.parts else ""
        frames = part.spread(MOST_TILES // len(parts))
        side = SIDE // math.isqrt(len(frames))
        with Volume(site.images, part, case_files.reader(site)) as volume:
            for at in frames:
                picture = volume.picture(at)
                picture.thumbnail((side, side))
                yield picture, f"{name} {at + 1}/{part.frames}" if part.frames > 1 else name


def montage(tiles: Sequence[tuple[Image.Image, str]]) -> Image.Image:
    """Pictures with their captions, in a grid that is about square."""
    columns = math.ceil(math.sqrt(len(tiles)))
    largest = max(max(picture.size) for picture, _ in tiles)
    side = min(SIDE // columns, max(largest, SMALLEST_TILE))
    mode = "L" if all(picture.mode == "L" for picture, _ in tiles) else "RGB"
    whole = Image.new(mode, (columns * side, math.ceil(len(tiles) / columns) * side))
    draw = ImageDraw.Draw(whole)
    for at, (picture, caption) in enumerate(tiles):
        left = at % columns * side
        top = at // columns * side
        whole.paste(ImageOps.pad(picture.convert(mode), (side, side)), (left, top))
        draw.text(
            (left + 4, top + 4),
            caption.strip(),
            fill="white",
            font_size=side // 20,
            stroke_width=1,
            stroke_fill="black",
        )
    return whole
