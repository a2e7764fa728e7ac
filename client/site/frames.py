"""A site's cases as a model sees them, each decoded only when it is asked for."""

from collections.abc import Sequence
from dataclasses import dataclass

from frugalfed.client.site import cache
from frugalfed.client.site.folder import SiteFolder
from frugalfed.core.arrays import Pixels
from frugalfed.core.settings import Preprocessing
from frugalfed.data.frames import CaseFrames


@dataclass(frozen=True)
class SiteFrames:
    """A `FrameSource`, whose rows are positions in `ids`."""

    site: SiteFolder
    ids: Sequence[str]
    inputs: Preprocessing

    def case(self, row: int) -> CaseFrames:
        inputs = self.inputs
        pixels = cache.fitted(
            self.site, self.ids[row], inputs.size, inputs.channels, inputs.decoder
        )
        return CaseFrames.of_image(pixels)

    def images(self) -> Pixels:
        inputs = self.inputs
        return cache.pixel_array(self.site, self.ids, inputs.size, inputs.channels, inputs.decoder)
