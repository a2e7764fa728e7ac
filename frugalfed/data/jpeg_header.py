"""What the JPEG family's streams say before their picture, read without decoding it."""

from collections.abc import Iterator

J2K_START = b"\xff\x4f\xff\x51"
LOSSLESS, JPEG_LS = 0xC3, 0xF7
FRAME_HEADERS = (0xC0, 0xC1, 0xC2, LOSSLESS, 0xC9, 0xCA, JPEG_LS)
_PICTURE_STARTS = (0xDA, 0x90)  # in JPEG, and in JPEG 2000


def segments(stream: bytes) -> Iterator[tuple[int, bytes]]:
    """The markers before the picture's data, each with its content."""
    at = 2
    while at + 1 < len(stream) and stream[at] == 0xFF and stream[at + 1] not in _PICTURE_STARTS:
        if stream[at + 1] == 0xFF:  # fill
            at += 1
            continue
        end = at + 2 + int.from_bytes(stream[at + 2 : at + 4])
        yield stream[at + 1], stream[at + 4 : end]
        at = end


def j2k_bits(stream: bytes) -> int:
    """Of the first channel."""
    return (stream[stream.index(J2K_START) + 42] & 0x7F) + 1
