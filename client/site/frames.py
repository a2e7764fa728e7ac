"""A site's cases as a model sees them, each decoded only when it is asked for."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from frugalfed.client.site import cache, case_files
from frugalfed.client.site.folder import SiteFolder
from frugalfed.client.store import cases
from frugalfed.core.arrays import Pixels
from frugalfed.core.errors import Refusal
from frugalfed.core.parallel import in_chunks
from frugalfed.core.settings import Preprocessing
from frugalfed.core.windows import AUTO
from frugalfed.data import volumes
from frugalfed.data.frames import NEEDS_FROZEN, CaseFrames
from frugalfed.data.images import Unreadable

UNREADABLE = (
    "A file of this cycle has gone, changed or is damaged, as the site's log says. Restore it, or "
    "remove it and run `frugalfed site check`."
)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SiteFrames:
    """A `FrameSource`, whose rows are positions in `ids`."""

    site: SiteFolder
    ids: Sequence[str]
    inputs: Preprocessing

    def case(self, row: int) -> CaseFrames:
        site = self.site
        inputs = self.inputs
        image = self.ids[row]
        with site.reading() as db:
            is_lone = cases.layout(db, image) is None
        if is_lone and inputs.window == AUTO:
            pixels = cache.fitted(site, image, inputs.size, inputs.channels, inputs.decoder)
            return CaseFrames.of_image(pixels)
        if (case := case_files.files_of(site, image)) is None:
            raise Refusal(cache.GONE)
        try:
            return volumes.case_frames(site.images, case, inputs, case_files.reader(site))
        except Unreadable as error:
            log.error("%s", error)  # it names a file, so it must not leave the site
            raise Refusal(UNREADABLE) from None

    def images(self) -> Pixels:
        site = self.site
        inputs = self.inputs
        refuse_several_frames(site, self.ids)
        with site.reading() as db:
            all_lone = cases.makeups(db).keys().isdisjoint(self.ids)
        if all_lone and inputs.window == AUTO:
            return cache.pixel_array(site, self.ids, inputs.size, inputs.channels, inputs.decoder)
        rows = range(len(self.ids))
        chunks = in_chunks(lambda row: self.case(row).pixels[0], rows, "Decoding")
        how = f"{inputs.decoder} {inputs.window}"
        return cache.array_of(site, self.ids, inputs.size, inputs.channels, how, chunks)


def refuse_several_frames(site: SiteFolder, ids: Sequence[str]) -> None:
    """For a model that takes one image of each case."""
    with site.reading() as db:
        layouts = (cases.layout(db, image) for image in cases.makeups(db).keys() & ids)
        if not all(case and case.is_image for case in layouts):
            raise Refusal(
                f"{NEEDS_FROZEN} Or set `cases: file` and `multi_frame: false` in site.yaml."
            )
