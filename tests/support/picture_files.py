"""Image files that Pillow alone cannot write."""

import struct
import zlib
from pathlib import Path

import imagecodecs
import numpy as np
import pillow_heif  # for its encoder: the product's decoder has none
import tifffile
from dicom_files import write


def save(picture, name, kind=None, **options):
    if kind == "HEIF" or str(name).endswith(".heic"):
        file = pillow_heif.from_pillow(picture)
        for further in options.pop("append_images", ()):
            file.add_from_pillow(further)
        file.save(name, **options)
    else:
        picture.save(name, kind, **options)
    return Path(name)


def save_deep(values, name, bits=16):
    """Without loss, or nearly so in HEIC."""
    path = Path(name)
    height, width = values.shape[:2]
    if path.suffix == ".dcm":
        write(values, name)
    elif path.suffix == ".tif":
        tifffile.imwrite(name, values, photometric="rgb" if values.ndim == 3 else "minisblack")
    elif path.suffix == ".heic":
        mode = f"{'RGB' if values.ndim == 3 else 'I'};{bits}"
        pillow_heif.from_bytes(mode, (width, height), values.tobytes()).save(name, quality=-1)
    elif path.suffix == ".pgm":
        header = f"P{5 if values.ndim == 2 else 6}\n{width} {height}\n{2**bits - 1}\n"
        path.write_bytes(header.encode() + values.astype(">u2").tobytes())
    elif path.suffix == ".png":
        path.write_bytes(imagecodecs.png_encode(values))
    elif path.suffix == ".jpg":
        path.write_bytes(imagecodecs.jpeg8_encode(values, lossless=True, bitspersample=bits))
    elif path.suffix == ".jls":
        path.write_bytes(imagecodecs.jpegls_encode(values))
    elif path.suffix == ".avif":
        path.write_bytes(imagecodecs.avif_encode(values, 100, bitspersample=bits, speed=10))
    else:
        path.write_bytes(imagecodecs.jpeg2k_encode(values, bitspersample=bits, reversible=True))
    return path


def png(row, bits, clear):
    """One row of grey, in which the value `clear` is transparent."""
    digits = [int(digit) for value in row for digit in f"{value:0{bits}b}"]
    chunks = {
        b"IHDR": struct.pack(">IIB4x", len(row), 1, bits),
        b"tRNS": struct.pack(">H", clear),
        b"IDAT": zlib.compress(b"\0" + np.packbits(digits).tobytes()),
        b"IEND": b"",
    }
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))
        for name, body in chunks.items()
    )
