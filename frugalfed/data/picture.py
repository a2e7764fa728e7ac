"""What every format's reader gives: a file's stored pixels, and how a viewer would show them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from frugalfed.core.arrays import Floats, Mask
from frugalfed.data.acquisition import Acquisition
from frugalfed.data.colour_profiles import in_srgb, plain, to_srgb
from frugalfed.data.stretch import Span, Values, extremes, without_outliers

Shade = Callable[[Floats], Floats]  # stored values to 0 (black) and 1 (white), not clipped

# Of one file. A long functional MR has 100,000 frames, and a whole-body CT a billion voxels.
MAX_FRAMES = 200_000
MAX_VOXELS = 4 * 10**9
MAX_BYTES = 2**32  # also once it is unpacked
MOST_OBLONG = 20  # no pixel's sides differ by more, so such a header is wrong
MOST_ENLARGED = 50_000_000  # pixels; beyond this, oblong ones are made square by shrinking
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
    """A whole file that is no picture within the limits. Its text includes the fix."""


class NotOfPatient(Unsupported):
    """What comes with an examination and shows no patient, such as a report."""


def too_large(max_pixels: int) -> str:
    return f"it has over {max_pixels // 10**6} megapixels. Save it smaller"


@dataclass(frozen=True)
class Reading:
    """How a file is to be read: by which decoder's rules, and within which limits."""

    decoder: int
    max_pixels: int
    enough: int | None = None  # a side at which a large picture may be decoded, to save time

    @property
    def as_displayed(self) -> bool:
        """Whether outliers, oblong pixels, shutters and the like are heeded. Not by decoder 2."""
        return self.decoder >= 3

    def check_size(self, width: int, height: int, frames: int = 1) -> None:
        if width * height > self.max_pixels:
            raise Unsupported(too_large(self.max_pixels))
        self.check_count(frames)
        if width * height * frames > MAX_VOXELS:
            raise Unsupported(f"it has over {MAX_VOXELS // 10**9} billion voxels. Save it smaller")

    def check_count(self, frames: int) -> None:
        if frames > MAX_FRAMES:
            raise Unsupported(f"it has over {MAX_FRAMES:,} frames. Save it in shorter pieces")

    def check_unpacked(self, size: int) -> None:
        if size > MAX_BYTES:
            raise Unsupported(f"it unpacks to over {MAX_BYTES // 2**30} GB. Save it smaller")

    def span(self, values: Values, blank: Mask | None) -> Span:
        """The values to show as black and white, where the file names none."""
        return without_outliers(values, blank) if self.as_displayed else extremes(values, blank)

    def aspect(self, width: float, height: float) -> float:
        """A pixel's height over its width."""
        return aspect_of(width, height) if self.as_displayed else 1


def aspect_of(width: float, height: float) -> float:
    """1 if the sides are unknown, beyond belief, or equal but for rounding."""
    if not (width > 0 and height > 0):
        return 1
    return height / width if 1.01 < max(height / width, width / height) <= MOST_OBLONG else 1


@dataclass(frozen=True)
class Between:
    """The shade that runs evenly from black to white."""

    black: float
    white: float

    def __call__(self, values: Floats) -> Floats:
        return (values - self.black) / (self.white - self.black or 1)


def unchanged(values: Floats) -> Floats:
    return values


@dataclass(frozen=True)
class Units:
    """What a file's values measure."""

    window: Between  # in these units
    of_stored: Callable[[Floats], Floats] = unchanged
    name: str = ""
    named: bool = False  # whether the file names the window


@dataclass(frozen=True)
class Depth:
    """A picture in its file's own units, neither rounded nor clipped."""

    values: NDArray[np.float32]  # [H, W] or [H, W, 3]; padding and shutters hold the darkest
    black: float  # as it is usually shown; above `white` for a negative
    white: float
    unit: str  # HU for CT, and otherwise empty
    named: bool = False  # whether the file names its black and white, or they are its extremes
    whole: bool = False  # whether the values were whole numbers before any resizing


@dataclass(frozen=True)
class Deep:
    """Values that are not yet 8-bit shades: [H, W] or [H, W, 3]."""

    values: Values
    shade: Shade
    blank: Mask | None = None  # padding and values that are no number, which show as black
    opacity: Floats | None = None  # [H, W], from 0 to 1
    units: Units | None = None  # unless the shades are all that the values mean

    def image(self) -> Image.Image:
        if self.opacity is not None:
            return Image.fromarray(eight_bits(self.depth().values))
        pixels = self._mapped(lambda values: eight_bits(self.shade(values)))
        if self.blank is not None:
            pixels[self.blank] = 0
        return Image.fromarray(pixels)

    def depth(self, hidden: Mask | None = None) -> Depth:
        units = self.units if self.opacity is None else None
        units = units or Units(Between(0, 1), self.shade, named=True)
        black, white = float(units.window.black), float(units.window.white)
        values = self._mapped(lambda stored: units.of_stored(stored).astype(np.float32))
        if self.blank is not None or hidden is not None:
            seen = values if self.blank is None else values[~self.blank]
            darkest = seen.max(initial=black) if black > white else seen.min(initial=black)
            for mask in (self.blank, hidden):
                if mask is not None:
                    values[mask] = darkest
        if self.opacity is not None:
            values *= self.opacity if values.ndim == 2 else self.opacity[..., None]
        white = white if white != black else black + 1
        some = values[::3, ::3]
        return Depth(
            values, black, white, units.name, units.named, np.array_equal(some, some.round())
        )

    def _mapped(self, work: Callable[[Floats], Values]) -> Values:
        values = self.values
        with np.errstate(all="ignore"):
            if values.dtype.kind in "iu" and values.itemsize <= 2 and values.size > 2**17:
                # Once for each value that there can be, and not for each of millions of pixels.
                codes = np.arange(256**values.itemsize, dtype=f"u{values.itemsize}")
                table = work(codes.view(values.dtype).astype(np.float64))
                return np.asarray(table[values.view(codes.dtype)])
            return work(np.nan_to_num(values.astype(np.float64), copy=False))


def eight_bits(levels: Floats) -> Values:
    return np.asarray((levels.clip(0, 1) * 255).round(), np.uint8)


@dataclass(frozen=True)
class Shutter:
    """The part of a picture that its file says to cover."""

    hidden: Mask  # [H, W]
    shade: float  # from 0 (black) to 1

    def over(self, image: Image.Image) -> Image.Image:
        pixels = np.array(image)
        pixels[self.hidden] = round(255 * self.shade)
        return Image.fromarray(pixels)


@dataclass(frozen=True, kw_only=True)
class Origin:
    """Whose picture it is and of which examination, as DICOM says. Empty where nothing is said."""

    patient: str = ""
    issuer: str = ""  # of the patient's id
    study: str = ""  # these three are UIDs
    series: str = ""
    instance: str = ""
    laterality: str = ""  # such as L or R


@dataclass(frozen=True)
class Picture:
    stored: Image.Image | Deep
    orientation: int = 1
    profile: bytes | None = None  # ICC
    aspect: float = 1  # a stored pixel's height over its width
    shutter: Shutter | None = None
    origin: Origin = field(default_factory=Origin)
    anatomical: int | None = None  # the orientation that its place in the patient calls for

    def in_volume(self) -> "Picture":
        """Turned as a volume's slices are in every format. A lone image stays as it is stored."""
        return replace(self, orientation=self.anatomical or self.orientation)

    def shown(self, longest_side: int | None = None) -> Image.Image:
        """Upright 8-bit grey or sRGB. Each side is shrunk to `longest_side` on its own."""
        image = self.stored.image() if isinstance(self.stored, Deep) else self.stored
        image = plain(image, self.profile)
        if self.shutter is not None:
            image = self.shutter.over(image)
        image = self._placed(image, longest_side)
        return in_srgb(image, self.profile) if self.profile else image

    def depth(self, longest_side: int | None = None) -> Depth | None:
        """None if it would show no more than `shown` does."""
        if not isinstance(self.stored, Deep) or to_srgb(self.profile, self._mode()):
            return None
        found = self.stored.depth(self.shutter.hidden if self.shutter else None)
        planes = [
            np.array(self._placed(Image.fromarray(plane), longest_side))
            for plane in np.atleast_3d(found.values).transpose(2, 0, 1)
        ]
        values = planes[0] if found.values.ndim == 2 else np.dstack(planes)
        return replace(found, values=values)

    def size(self) -> tuple[int, int]:
        """Width and height, as stored."""
        if isinstance(self.stored, Deep):
            return self.stored.values.shape[1], self.stored.values.shape[0]
        return self.stored.size

    def stored_bytes(self) -> bytes:
        """The same from every lossless format, whatever its header says of showing it."""
        if not isinstance(self.stored, Deep):
            return plain(self.stored, None).tobytes()
        values = self.stored.values
        return values.astype(values.dtype.newbyteorder("<"), copy=False).tobytes()

    def _mode(self) -> str:
        return "L" if isinstance(self.stored, Deep) and self.stored.values.ndim == 2 else "RGB"

    def _placed(self, image: Image.Image, longest_side: int | None = None) -> Image.Image:
        """Upright, and with square pixels."""
        width, height = self._square_size()
        if self.orientation in _TURNS:
            image = image.transpose(_TURNS[self.orientation])
            width, height = (height, width) if self.orientation > 4 else (width, height)
        sides = min(width, longest_side or width), min(height, longest_side or height)
        return image if sides == image.size else image.resize(sides, Image.Resampling.BILINEAR)

    def _square_size(self) -> tuple[int, int]:
        """The coarser side is enlarged, so that no detail is lost."""
        width, height = self.size()
        enlarge = width * height * max(self.aspect, 1 / self.aspect) <= MOST_ENLARGED
        if (self.aspect > 1) == enlarge:
            return width, max(1, round(height * self.aspect))
        return max(1, round(width / self.aspect)), height


@dataclass(frozen=True)
class Frames:
    """A file's pictures, each decoded when it is asked for."""

    count: int
    picture: Callable[[int], Picture]
    about: Callable[[], Acquisition] | None = None  # if the file says more than its count
    values: Callable[[], bytes | memoryview] | None = None  # all frames as stored, with no header

    def acquisition(self) -> Acquisition:
        return self.about() if self.about else Acquisition(self.count)

    def only(self) -> Picture:
        if self.count > 1:
            raise Unsupported(f"it has {self.count} frames. Give a single picture here")
        return self.picture(0)


def either(first: Mask | None, second: Mask | None) -> Mask | None:
    if first is None or second is None:
        return second if first is None else first
    return first | second


def not_finite(values: Values) -> Mask | None:
    return ~np.isfinite(values) if values.dtype.kind == "f" else None


def deep_grey(
    values: Values, reading: Reading, opacity: Floats | None = None, white_is_zero: bool = False
) -> Deep:
    """Stretched, since the file does not say how many of its bits the detector filled."""
    low, high = _visible_span(values, reading, opacity)
    shade = Between(high, low) if white_is_zero else Between(low, high)
    return Deep(values, shade, not_finite(values), opacity, Units(shade))


def deep_colour(
    values: Values, white: float, reading: Reading, opacity: Floats | None = None
) -> Deep:
    """True to its scale if it uses it. The 10 to 14 bits of a camera are stretched, as grey is."""
    low, high = _visible_span(values, reading, opacity)
    to_scale = low >= 0 and white / 4 < high <= white
    shade = Between(0, white) if to_scale else Between(low, high)
    return Deep(values, shade, not_finite(values), opacity, Units(shade))


def _visible_span(values: Values, reading: Reading, opacity: Floats | None) -> Span:
    unseen = not_finite(values)
    if opacity is not None and reading.as_displayed:
        clear = opacity == 0 if values.ndim == 2 else (opacity == 0)[..., None]
        unseen = either(unseen, np.broadcast_to(clear, values.shape))
    return reading.span(values, unseen)
