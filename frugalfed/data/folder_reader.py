"""Reads a folder's files that are in no site: each once, and no further than is needed."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from frugalfed.core.parallel import in_chunks
from frugalfed.data import images
from frugalfed.data.acquisition import Acquisition
from frugalfed.data.cases import Scanned
from frugalfed.data.image_files import PassedOver, is_dicom
from frugalfed.data.patients import Seen
from frugalfed.data.sheet import Row

Watcher = Callable[[Path, images.Examined], None]


@dataclass(frozen=True, slots=True)
class Read:
    seen: Seen
    acquisition: Acquisition
    decoded: bool  # or else `seen` knows the picture only by how it is stored


class FolderReader:
    """`watcher` is shown each file as it is decoded, so that nobody need decode it again."""

    def __init__(self, root: Path, watcher: Watcher | None = None) -> None:
        self._root = root
        self._watcher = watcher
        self.read: dict[str, Read] = {}
        self.unreadable: dict[str, str] = {}  # each with the reason
        self.no_pictures: dict[str, PassedOver] = {}

    def headers(self, files: Iterable[str]) -> None:
        self._each(self._header, set(files) - self.read.keys(), "Reading headers")

    def pictures(self, files: Iterable[str]) -> None:
        new = {file for file in files if not (file in self.read and self.read[file].decoded)}
        self._each(self._picture, new, "Reading images")

    def pictures_but_slices(self, files: Iterable[str]) -> None:
        """Of a series' slices only the headers are read, since a model sees few of them."""

        def read(file: str, content: bytes) -> Read:
            if is_dicom(content) and (header := self._header(file, content)).acquisition.is_slice:
                return header
            return self._picture(file, content)

        self._each(read, set(files) - self.read.keys(), "Reading images")

    def _header(self, file: str, content: bytes) -> Read:
        about = images.describe(self._root / file, content)
        image = images.content_id(content)
        return Read(Seen.of_header(image, file, about), about, decoded=False)

    def _picture(self, file: str, content: bytes) -> Read:
        found = images.examine(self._root / file, content)
        if self._watcher:
            self._watcher(self._root / file, found)
        return Read(
            Seen.of(images.content_id(content), file, found), found.acquisition, decoded=True
        )

    def _each(self, read: Callable[[str, bytes], Read], files: set[str], doing: str) -> None:
        def attempt(file: str) -> tuple[str, Read | PassedOver | str]:
            try:
                return file, read(file, images.read_content(self._root / file))
            except images.NoPicture as error:
                return file, PassedOver(self._root / file, error.reason)
            except images.Unreadable as error:
                return file, error.reason

        new = sorted(files - self.unreadable.keys() - self.no_pictures.keys())
        for chunk in in_chunks(attempt, new, doing):
            for file, result in chunk:
                if isinstance(result, Read):
                    self.read[file] = result
                elif isinstance(result, PassedOver):
                    self.no_pictures[file] = result
                else:
                    self.read.pop(file, None)
                    self.unreadable[file] = result

    def scanned(self, rows: Iterable[Row]) -> Iterator[Scanned]:
        """The files that have been read. Each row's image is a file, which it may give a case."""
        cases: dict[str, str] = {}
        parts: dict[str, str] = {}
        for row in rows:
            cases[row.image] = row.case or cases.get(row.image, "")
            parts[row.image] = row.part or parts.get(row.image, "")
        for file, read in self.read.items():
            picture = read.seen.pixels or read.seen.look
            yield Scanned(file, picture, read.acquisition, cases.get(file, ""), parts.get(file, ""))
