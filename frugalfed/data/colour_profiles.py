"""Palettes, inks, transparency and colour profiles (ICC), turned into grey or sRGB."""

import io
from functools import lru_cache

import numpy as np
from PIL import Image, ImageCms


def plain(image: Image.Image, profile: bytes | None) -> Image.Image:
    """As grey or RGB, with transparency laid on black."""
    if image.mode == "CMYK" and (transform := to_srgb(profile, "CMYK")):
        return transform.apply(image)
    if image.has_transparency_data:
        # Dropping the alpha channel would show colours that no viewer shows.
        black = Image.new("RGBA", image.size, "black")
        return Image.alpha_composite(black, image.convert("RGBA")).convert("RGB")
    mode = "L" if image.mode in ("1", "L") else "RGB"
    return image if image.mode == mode else image.convert(mode)


def in_srgb(image: Image.Image, profile: bytes) -> Image.Image:
    if transform := to_srgb(profile, "L"):  # grey with transparency is RGB by now
        return transform.apply(image.convert("L")).convert(image.mode)
    if image.mode == "RGB" and (transform := to_srgb(profile, "RGB")):
        return transform.apply(image)
    return image


def changes_colours(profile: bytes | None) -> bool:
    return any(to_srgb(profile, mode) for mode in ("RGB", "L", "CMYK"))


@lru_cache(maxsize=32)
def to_srgb(profile: bytes | None, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None if the profile changes nothing. As in a browser, one that does not fit is ignored."""
    if not profile or profile[16:20].strip() != (b"GRAY" if mode == "L" else mode.encode()):
        return None
    try:
        transform = ImageCms.buildTransform(
            io.BytesIO(profile),
            ImageCms.createProfile("sRGB"),
            mode,
            "RGB",
            # The shortcut for grey is several shades out near black.
            flags=ImageCms.Flags.NOOPTIMIZE if mode == "L" else ImageCms.Flags.NONE,
        )
    except ImageCms.PyCMSError:
        return None
    # There are many sRGB profiles, which differ by rounding alone.
    grid = np.mgrid[0:256:17, 0:256:17, 0:256:17].T.reshape(1, -1, 3).astype(np.uint8)
    probe = Image.fromarray(grid).convert(mode)
    moved = np.asarray(transform.apply(probe), int) - np.asarray(probe.convert("RGB"))
    return transform if np.abs(moved).max() > 2 else None
