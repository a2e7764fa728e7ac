"""A model that was trained with decoder 2 goes on seeing that decoder's pixels."""

from pathlib import Path

import numpy as np
from dicom_files import item, words, write
from picture_files import save_deep
from sites import make_site

from frugalfed.client.site import cache
from frugalfed.client.site.folder import SiteFolder
from frugalfed.data import images

RAMP = np.tile(np.arange(0, 1600, 100, dtype=np.uint16), (16, 1))
HOT = RAMP.copy()
HOT[5, 5] = 51000  # 200 to each shade


def test_decoder_2_heeds_no_shutter_pixel_shape_or_modality():
    falling = item(LUTDescriptor=("US", [1501, 0, 16]), LUTData=words(np.arange(1501)[::-1]))
    tags = {"Modality": "XA", "ModalityLUTSequence": [falling], "PixelSpacing": [2, 1]}
    tags |= {"CenterOfCircularShutter": [8, 8], "RadiusOfCircularShutter": 3}
    path = write(RAMP, ShutterShape="CIRCULAR", **tags)
    assert np.array_equal(images.decode(path, decoder=2), 255 - RAMP // 100 * 17)


def test_a_site_caches_each_decoders_pixels_apart():
    Path("site-images").mkdir()
    path = save_deep(HOT, "site-images/hot.png")
    make_site([])
    ids = [images.content_id(path.read_bytes())]
    for decoder, brightest in [(3, 255), (2, 8), (3, 255)]:
        (cached,) = cache.pixel_array(SiteFolder(Path("site")), ids, 16, 1, decoder)
        assert cached[0, 0].max() == brightest
        assert np.array_equal(cached, images.model_input(path, 16, 1, decoder))
