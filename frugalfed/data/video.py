"""Clips, by OpenCV. Its FFmpeg is under the LGPL, whereas PyAV's comes with GPL encoders."""

import io
import math
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager

from PIL import Image

from frugalfed.data.acquisition import Acquisition
from frugalfed.data.picture import Frames, Picture, Reading, Unsupported

os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # its remarks name no file
os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")

import cv2

USUAL_RATE = 25
NEAR = 32  # frames ahead, which are sooner decoded than sought
HIDDEN = 300  # frames at most that a trimmed clip holds and does not show
_SEGMENT = b"\x18S\x80g\1"  # Matroska's, with a length of seven bytes


@contextmanager
def open_video(content: bytes, reading: Reading) -> Iterator[Frames]:
    _check_is_whole(content)
    clip = _Clip(content, reading)
    try:
        yield Frames(clip.count, clip.picture, lambda: Acquisition(clip.count, rate=clip.rate))
    finally:
        clip.close()


def _check_is_whole(content: bytes) -> None:
    """By the lengths that its container records. FFmpeg would play what is there in silence."""
    end = 0
    if content.startswith(b"RIFF"):
        end = int.from_bytes(content[4:8], "little") % (2**32 - 1)  # all ones is unknown
    elif content.startswith(b"\x1aE") and (at := content.find(_SEGMENT, 0, 256)) > 0:
        start = at + len(_SEGMENT) + 7
        end = start + int.from_bytes(content[start - 7 : start]) % (2**56 - 1)  # likewise
    elif content[4:8] == b"ftyp":
        while end + 16 <= len(content):
            size, name, long_size = struct.unpack_from(">I4sQ", content, end)
            size = long_size if size == 1 else size
            if size < 8 or not name.isalnum():  # it runs to the end, or a camera's notes follow
                break
            end += size
    if end > len(content):
        raise ValueError("it is cut short")


class _Capture:
    """FFmpeg is given bytes and no path, so that nothing in a file makes it open another."""

    def __init__(self, content: bytes, *options: int) -> None:
        self._stream = io.BytesIO(content)  # which must outlive the capture
        options = (cv2.CAP_PROP_N_THREADS, 1, *options)
        self.video = cv2.VideoCapture(self._stream, cv2.CAP_FFMPEG, options)  # type: ignore[call-overload]
        if not self.video.isOpened():
            raise Unsupported("it has no video that can be decoded. Save it as MP4 with H.264")


class _Clip:
    def __init__(self, content: bytes, reading: Reading) -> None:
        self._content = content
        self._capture = _Capture(content)
        self._next: float = 0  # the frame that would be decoded next
        get = self._capture.video.get
        reading.check_size(int(get(cv2.CAP_PROP_FRAME_WIDTH)), int(get(cv2.CAP_PROP_FRAME_HEIGHT)))
        self.rate = rate if 0 < (rate := get(cv2.CAP_PROP_FPS)) < 1000 else USUAL_RATE
        sides = get(cv2.CAP_PROP_SAR_NUM), get(cv2.CAP_PROP_SAR_DEN)
        turned = get(cv2.CAP_PROP_ORIENTATION_META) % 180 == 90
        self._aspect = reading.aspect(*(sides[::-1] if turned else sides))
        self.count = self._packets(reading)

    def _packets(self, reading: Reading) -> int:
        """Counted without decoding, since many files record no number of frames, or a wrong one."""
        packets = _Capture(self._content, cv2.CAP_PROP_FORMAT, -1)
        count = 0
        while packets.video.grab():
            count += 1
            reading.check_count(count)
        packets.video.release()
        if not count:
            raise ValueError("it has no frame")
        return count

    def picture(self, at: int) -> Picture:
        if not self._next <= at <= self._next + NEAR:
            self._capture.video.set(cv2.CAP_PROP_POS_FRAMES, at)
            self._next = at
        image = self._decode_until(at)
        if image is None:  # it cannot be sought in, or it ends sooner than its packets do
            self.close()
            self._capture = _Capture(self._content)
            self._next = 0
            image = self._decode_until(at, accepted_from=at - min(HIDDEN, self.count // 2))
        if image is None:
            raise ValueError(f"frame {at + 1} cannot be decoded")
        return Picture(image, aspect=self._aspect)

    def _decode_until(self, at: int, accepted_from: int | None = None) -> Image.Image | None:
        """That frame, or else the last one from `accepted_from` on."""
        video = self._capture.video
        pixels = None
        while self._next <= at:
            if not video.grab():
                self._next = math.inf
                break
            if self._next >= (at if accepted_from is None else accepted_from):
                pixels = video.retrieve()[1]
            self._next += 1
        return None if pixels is None else Image.fromarray(pixels[..., ::-1])

    def close(self) -> None:
        self._capture.video.release()
