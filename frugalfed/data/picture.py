"""What every decoder gives: a file's stored pixels, and how a viewer would show them."""

import io
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageCms

from frugalfed.core.arrays import Floats, Mask

Values = NDArray[Any]
Shade = Callable[[Floats], Floats]  # stored values to 0 (black) and 1 (white), not clipped

# By the orientation tag of EXIF and TIFF.
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class Unsupported(ValueError):
    """A whole file that is no single picture within the limits. Its text includes the fix."""


def too_large(max_pixels: int) -> str:
    return f"it has over {max_pixels // 10**6} megapixels. Save it smaller"


def check_size(width: int, height: int, frames: int, max_pixels: int) -> None:
    if width * height > max_pixels:
        raise Unsupported(too_large(max_pixels))
    if frames > 1:
        raise Unsupported(f"it has {frames} frames. Save each as a file of its own")


@dataclass(frozen=True)
class Deep:
    """Values that are not yet 8-bit shades: [H, W] or [H, W, 3]."""

    values: Values
    shade: Shade
    blank: Mask | None = None  # padding and values that are no number, which show as black
    opacity: Floats | None = None  # [H, W], from 0 to 1

    def levels(self) -> NDArray[np.float32]:
        levels = self._mapped(lambda values: self.shade(values).astype(np.float32))
        if self.blank is not None:
            levels[self.blank] = levels[~self.blank].min(initial=0)
        if self.opacity is not None:
            levels *= self.opacity if levels.ndim == 2 else self.opacity[..., None]
        return levels

    def image(self) -> Image.Image:
        if self.opacity is not None:
            return Image.fromarray(_eight_bits(self.levels()))
        pixels = self._mapped(lambda values: _eight_bits(self.shade(values)))
        if self.blank is not None:
            pixels[self.blank] = 0
        return Image.fromarray(pixels)

    def _mapped(self, work: Callable[[Floats], Values]) -> Values:
        values = self.values
        with np.errstate(all="ignore"):
            if values.dtype.kind in "iu" and values.itemsize <= 2 and values.size > 2**17:
                # Once for each value that there can be, and not for each of millions of pixels.
                codes = np.arange(256**values.itemsize, dtype=f"u{values.itemsize}")
                table = work(codes.view(values.dtype).astype(np.float64))
                return np.asarray(table[values.view(codes.dtype)])
            return work(np.nan_to_num(values.astype(np.float64), copy=False))


def _eight_bits(levels: Floats) -> Values:
    return np.asarray((levels.clip(0, 1) * 255).round(), np.uint8)


@dataclass(frozen=True)
class Picture:
    stored: Image.Image | Deep
    orientation: int = 1
    profile: bytes | None = None  # ICC
    patient: str = ""
    issuer: str = ""

    def shown(self, longest_side: int | None = None) -> Image.Image:
        """Upright 8-bit grey or sRGB. Each side is shrunk to `longest_side` on its own."""
        image = self.stored.image() if isinstance(self.stored, Deep) else self.stored
        image = _plain(self._upright(image), self.profile)
        if longest_side is not None and max(image.size) > longest_side:
            sides = min(image.width, longest_side), min(image.height, longest_side)
            image = image.resize(sides, Image.Resampling.BILINEAR)
        return _in_srgb(image, self.profile) if self.profile else image

    def full_depth(self) -> NDArray[np.float32] | None:
        if not isinstance(self.stored, Deep) or _to_srgb(self.profile, self._mode()):
            return None
        levels = self.stored.levels()
        planes = [
            np.array(self._upright(Image.fromarray(plane)))
            for plane in np.atleast_3d(levels).transpose(2, 0, 1)
        ]
        return planes[0] if levels.ndim == 2 else np.dstack(planes)

    def size(self) -> tuple[int, int]:
        """Width and height, as stored."""
        if isinstance(self.stored, Deep):
            return self.stored.values.shape[1], self.stored.values.shape[0]
        return self.stored.size

    def stored_bytes(self) -> bytes:
        """The same from every lossless format, whatever its header says of showing it."""
        if not isinstance(self.stored, Deep):
            return _plain(self.stored, None).tobytes()
        values = self.stored.values
        return values.astype(values.dtype.newbyteorder("<"), copy=False).tobytes()

    def _mode(self) -> str:
        return "L" if isinstance(self.stored, Deep) and self.stored.values.ndim == 2 else "RGB"

    def _upright(self, image: Image.Image) -> Image.Image:
        return image.transpose(_TURNS[self.orientation]) if self.orientation in _TURNS else image


def between(black: float, white: float) -> Shade:
    return lambda values: (values - black) / (white - black or 1)


def not_finite(values: Values) -> Mask | None:
    return ~np.isfinite(values) if values.dtype.kind == "f" else None


def own_span(values: Values, blank: Mask | None = None) -> tuple[float, float]:
    """The lowest and the highest value that is part of the picture."""
    seen = values if blank is None else values[~blank]
    return (float(seen.min()), float(seen.max())) if seen.size else (0, 0)


def deep_grey(values: Values, white_is_zero: bool = False, opacity: Floats | None = None) -> Deep:
    """Stretched, since the file does not say how many of its bits the detector filled."""
    blank = not_finite(values)
    low, high = own_span(values, blank)
    return Deep(values, between(high, low) if white_is_zero else between(low, high), blank, opacity)


def deep_colour(values: Values, white: float, opacity: Floats | None = None) -> Deep:
    """True to its scale if it uses it. The 10 to 14 bits of a camera are stretched, as grey is."""
    blank = not_finite(values)
    low, high = own_span(values, blank)
    to_scale = low >= 0 and white / 4 < high <= white
    return Deep(values, between(0, white) if to_scale else between(low, high), blank, opacity)


def _plain(image: Image.Image, profile: bytes | None) -> Image.Image:
    if image.mode == "CMYK" and (transform := _to_srgb(profile, "CMYK")):
        return transform.apply(image)
    if image.has_transparency_data:
        # Dropping the alpha channel would show colours that no viewer shows.
        black = Image.new("RGBA", image.size, "black")
        return Image.alpha_composite(black, image.convert("RGBA")).convert("RGB")
    mode = "L" if image.mode in ("1", "L") else "RGB"
    return image if image.mode == mode else image.convert(mode)


def _in_srgb(image: Image.Image, profile: bytes) -> Image.Image:
    if transform := _to_srgb(profile, "L"):  # grey with transparency is RGB by now
        return transform.apply(image.convert("L")).convert(image.mode)
    if image.mode == "RGB" and (transform := _to_srgb(profile, "RGB")):
        return transform.apply(image)
    return image


def changes_colours(profile: bytes | None) -> bool:
    return any(_to_srgb(profile, mode) for mode in ("RGB", "L", "CMYK"))


@lru_cache(maxsize=32)
def _to_srgb(profile: bytes | None, mode: str) -> ImageCms.ImageCmsTransform | None:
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
