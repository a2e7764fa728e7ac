"""Finding the images in an untidy folder, and saying why each other file is passed over."""

import os
import re
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

KINDS = (
    "JPEG, PNG, TIFF, DICOM, BMP, WebP, HEIC, AVIF, GIF, JPEG 2000, PNM, PCX, TGA, NIfTI or video"
)
_PICTURES = frozenset(
    {".bmp", ".dcm", ".dicom", ".heic", ".heif", ".jfif", ".jpe", ".jpeg", ".jpg", ".png"}
    | {".dib", ".hif", ".ima", ".mpo", ".tif", ".tiff", ".webp", ".avif", ".gif", ".pcx", ".tga"}
    | {".j2c", ".j2k", ".jp2", ".jpf", ".jpx", ".pbm", ".pfm", ".pgm", ".pnm", ".ppm"}
)
_NIFTI = (".nii", ".nii.gz")
_VIDEOS = frozenset({".avi", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".webm", ".wmv"})
SUFFIXES = _PICTURES | _VIDEOS | frozenset(_NIFTI)
# Listed so that they are reported as unreadable, with the formats to convert them to.
UNSUPPORTED = frozenset({".cr2", ".dng", ".jxl", ".ndpi", ".nef", ".svs"})
DOCUMENTS = frozenset(
    {".csv", ".ini", ".json", ".log", ".md", ".ods", ".tab", ".tsv", ".txt", ".xls", ".xlsx"}
    | {".xml", ".yaml", ".yml"}
)
LEFTOVERS = (".bak", ".crdownload", ".old", ".orig", ".part", ".partial", ".thm", ".tmp", "~")
DICOM_MARK = slice(128, 132)
GZIP_MARK = b"\x1f\x8b"
START = 1024  # the bytes that tell a file's kind
EXAMPLES = 3
LONGEST_PATH = 4096  # bytes, that Linux opens

MASK = "it seems to be a mask of an image beside it. If it is an image to classify, rename it"
_UNKNOWN = f"it is no {KINDS} file. Convert or unpack any image"
_DANGLING = "it is a link to something that is not there. Mount or restore that, or remove it"
_HIDDEN = "its name starts with a dot, which hides it. Rename it"
_LEFTOVER = "it is named as a backup or an unfinished copy. Rename it if it is neither"
_TOO_DEEP = "its path is too long to open. Move it nearer to the top"
_LIVE = "it is the clip that a phone saves beside a photo. To use it, rename it"
_SYSTEM = "it is hidden, or the system's own"
_DOCUMENT = "it is a sheet or a note"
_LOOP = "it is a link back to a folder above it"

_SYSTEM_NAMES = ("__macosx", "dicomdir", "thumbs.db", "desktop.ini")
_SIGNATURES = {
    "JPEG": rb"\xff\xd8\xff",
    "PNG": rb"\x89PNG",
    "TIFF": rb"II[*+]\0|MM\0[*+]",
    "BMP": rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0",
    "WEBP": rb"RIFF.{4}WEBP",
    "AVIF": rb".{4}ftyp(avi[fs]|m[is]f1(.{4}){1,5}avi[fs])",
    "HEIF": rb".{4}ftyp(hei[cxms]|hev[cxms]|m[is]f1)",
    # MP4 and QuickTime, but for sound and raw photos; AVI, Matroska, MPEG and WMV.
    "VIDEO": rb".{4}ftyp(?!M4[ABP] |crx )|\0.{3}(moov|mdat|wide)|RIFF.{4}AVI |\x1aE\xdf\xa3"
    rb"|\0\0\x01[\xb3\xba]|G@[\0\x11].{185}G.{187}G|0&\xb2u\x8ef\xcf\x11",
    "NIFTI": rb"\x5c\x01\0\0|\0\0\x01\x5c|(\x1c\x02\0\0|\0\0\x02\x1c)n[+i]2",
    "GIF": rb"GIF8[79]a",
    "JPEG2000": rb"\0\0\0\x0cjP  \r\n\x87\n|\xff\x4f\xff\x51",
    # A sheet may start with the patient P1, so a size or a comment must follow.
    "PPM": rb"P[1-6f](\s+\d+\s+\d+\s|\s*[\r\n]#|\ #)",
    "PCX": rb"\x0a[\0\x02-\x05]\x01[\x01\x02\x04\x08]",
    # With no preamble: an early tag of group 2 or 8, then its type or a short length.
    "DICOM": rb"([\x02\x08]\0[\0-\x20]\0|\0\x08\0[\0-\x20])([A-Z]{2}|.\0\0\0)",
}
_KIND = re.compile(
    b"|".join(b"(?P<%s>%s)" % (kind.encode(), mark) for kind, mark in _SIGNATURES.items()),
    re.DOTALL,
)
_SUFFIX = re.compile(r"(.+?)(\.nii\.gz|\.(?!\d+$)[^./]+)", re.DOTALL)
_MASK_WORD = r"(?:masks?|segs?|segmentations?|superpixels|gt|ground[ _-]?truths?)"
_MASK_NAME = re.compile(rf"(.+?)[ _.-]+{_MASK_WORD}(?:[ _-]*\d+)?|{_MASK_WORD}[ _.-]+(.+)")
_VOLUME_MASK = re.compile(rf"(?:.*[ _.-])?{_MASK_WORD}")
_MASK_HINT = re.compile(rf"{_MASK_WORD}|labels|annotations")
_MASK_FOLDER = re.compile(rf"(?:.*[ _-])?(?:{_MASK_HINT.pattern})(?:t[rs])?")
_IMAGE_FOLDER = re.compile(r"(?:.*[ _-])?(?:images?|imgs?|originals?|input)(?:t[rs])?")


@dataclass(frozen=True)
class PassedOver:
    path: Path
    reason: str  # with the fix, if it needs one

    @property
    def harmless(self) -> bool:
        """Whether nobody could have meant it as an image."""
        return self.reason in (_SYSTEM, _DOCUMENT, _LOOP)


@dataclass(frozen=True)
class Listing:
    images: list[Path]
    passed_over: list[PassedOver]


def is_dicom(start: bytes) -> bool:
    return start[DICOM_MARK] == b"DICM"


def kind_of(start: bytes) -> str | None:
    """The format that a file's first bytes show. DICOM's preamble may pose as another."""
    if is_dicom(start):
        return "DICOM"
    if start.startswith(GZIP_MARK):
        return "NIFTI" if _is_packed_nifti(start) else None
    return match.lastgroup if (match := _KIND.match(start)) else None


def _is_packed_nifti(start: bytes) -> bool:
    try:
        unpacked = zlib.decompressobj(zlib.MAX_WBITS | 16).decompress(start, 8)
    except zlib.error:
        return False
    return bool(re.match(_SIGNATURES["NIFTI"], unpacked))


def image_files(folder: Path) -> Iterator[Path]:
    """Images at any depth, in a fixed order. `listing` also tells what is left out."""
    return (each for each in walk(folder) if isinstance(each, Path))


def listing(folder: Path) -> Listing:
    found = list(walk(folder))
    return Listing(
        [each for each in found if isinstance(each, Path)],
        [each for each in found if isinstance(each, PassedOver)],
    )


def summary(passed_over: Iterable[PassedOver], root: Path) -> list[str]:
    """A line for each reason that may cost an image, with a count and examples."""
    names = defaultdict(list)
    for each in passed_over:
        if not each.harmless:
            name = each.path.relative_to(root).as_posix()
            names[each.reason].append(name.encode(errors="backslashreplace").decode())
    return [files_line(some, "passed over", reason) for reason, some in names.items()]


def files_line(names: Sequence[str], fate: str, reason: str) -> str:
    if len(names) == 1:
        return f"{names[0]} is {fate}: {reason}."
    examples = ", ".join(names[:EXAMPLES])
    return f"{len(names)} files are {fate}, such as {examples}. Of each: {reason}."


@dataclass(frozen=True)
class _Folder:
    path: Path
    real: tuple[str, ...]  # the paths, without links, of the folders down to this one
    masked: frozenset[str] = frozenset()  # the stems of the images whose masks it is named for


def walk(top: Path) -> Iterator[Path | PassedOver]:
    """Each file in turn: an image's path, or why it is passed over."""
    # Depth first and without recursion, since folders nest deeper than Python's calls can.
    opened = [_entries(_Folder(top, (str(top.resolve()),)))]
    while opened:
        found = next(opened[-1], None)
        if found is None:
            opened.pop()
        elif isinstance(found, _Folder):
            opened.append(_entries(found))
        else:
            yield found


def _entries(within: _Folder) -> Iterator[Path | PassedOver | _Folder]:
    folder, real, masked = within.path, within.real, within.masked
    if real[-1] in real[:-1]:
        yield PassedOver(folder, _LOOP)
        return
    # A folder that cannot be opened is an error: its images must not seem to have gone.
    with os.scandir(folder) as found:
        entries = sorted(found, key=lambda entry: entry.name)
    names = [entry.name for entry in entries]
    # Most folders have no mask, and some have a hundred thousand files.
    may_have_masks = bool(masked or _MASK_HINT.search("/".join(names).lower()))
    stems = _stems(names) if may_have_masks else frozenset()
    for entry in entries:
        path = folder / entry.name
        if reason := _by_name(entry.name):
            yield PassedOver(path, reason)
        elif len(os.fsencode(entry.path)) >= LONGEST_PATH:
            yield PassedOver(path, _TOO_DEEP)
        elif entry.is_symlink() and not os.path.exists(path):  # noqa: PTH110 (true of a loop too)
            yield PassedOver(path, _DANGLING)
        elif entry.is_dir():
            below = str(path.resolve()) if entry.is_symlink() else real[-1] + os.sep + entry.name
            yield _Folder(path, (*real, below), _images_beside(entry, entries, stems))
        elif reason := (_by_kind(path) if entry.is_file() else _UNKNOWN):
            yield PassedOver(path, reason)
        elif may_have_masks and _is_mask(entry.name, stems, masked):
            yield PassedOver(path, MASK)
        elif _is_live_photo(path):
            yield PassedOver(path, _LIVE)
        else:
            yield path


def split_suffix(name: str) -> tuple[str, str]:
    """Both in lower case. The end of a name such as `IM.0001` is no suffix."""
    match = _SUFFIX.fullmatch(name.lower())
    return (match[1], match[2]) if match else (name.lower(), "")


def _stems(names: Iterable[str]) -> frozenset[str]:
    return frozenset(
        stem for stem, suffix in map(split_suffix, names) if suffix in SUFFIXES or not suffix
    )


def _by_name(name: str) -> str | None:
    if name.startswith("."):
        return (
            _HIDDEN if split_suffix(name)[1] in SUFFIXES and not name.startswith("._") else _SYSTEM
        )
    return _SYSTEM if name.startswith("@eaDir") or name.lower() in _SYSTEM_NAMES else None


def _by_kind(path: Path) -> str | None:
    """Why a file is no image. Many have no extension, or a wrong one, so their start counts too."""
    suffix = split_suffix(path.name)[1]
    if suffix in _PICTURES or suffix in UNSUPPORTED or suffix == ".nii":
        return None
    try:
        with path.open("rb") as file:
            kind = kind_of(file.read(START))
    except OSError as error:
        return f"it cannot be opened ({error.strerror}). Check its permissions"
    if kind is None:
        return _DOCUMENT if suffix in DOCUMENTS else _UNKNOWN
    if kind == "PPM" and suffix in DOCUMENTS:  # such as a sheet that starts `P1 0 1`
        return _DOCUMENT
    return _LEFTOVER if kind != "DICOM" and path.name.lower().endswith(LEFTOVERS) else None


def _is_live_photo(path: Path) -> bool:
    photos = (".HEIC", ".JPG", ".heic", ".jpg", ".jpeg")
    is_clip = path.name.endswith((".MOV", ".mov"))
    return is_clip and any(path.with_suffix(suffix).exists() for suffix in photos)


def _images_beside(
    entry: os.DirEntry[str], entries: list[os.DirEntry[str]], stems: frozenset[str]
) -> frozenset[str]:
    """For a folder such as `masks`: the stems of the files beside it, and of those in `images`."""
    if not _MASK_FOLDER.fullmatch(entry.name.lower()):
        return frozenset()
    folders = (e for e in entries if _IMAGE_FOLDER.fullmatch(e.name.lower()) and e.is_dir())
    return stems | _stems(path.name for each in folders for path in Path(each).iterdir())


def _is_mask(name: str, stems: frozenset[str], masked: frozenset[str]) -> bool:
    stem, suffix = split_suffix(name)
    # A volume's mask is seldom named after one image, as it may go with several.
    if suffix in _NIFTI and (masked or (len(stems) > 1 and _VOLUME_MASK.fullmatch(stem))):
        return True
    if match := _MASK_NAME.fullmatch(stem):
        image = match[1] or match[2]
        return image in stems or image in masked or stem in masked
    return stem in masked
