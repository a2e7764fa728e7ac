"""Expected shades are worked out from PS3.3, and never taken from a decoder."""

import io
from pathlib import Path

import imagecodecs
import numpy as np
import pydicom
import pytest
from dicom_files import item, words, write
from PIL import Image
from pydicom import uid
from pydicom.encaps import encapsulate

from frugalfed.data import images
from frugalfed.data.image_files import image_files
from frugalfed.data.images import Unreadable, decode, depth, examine

ROW = np.array([[0, 100, 200, 300, 400, 500]], np.uint16)
EVEN = [0, 51, 102, 153, 204, 255]
RAMP = np.tile(np.linspace(0, 1, 64), (32, 1))
COLOUR = (np.dstack([RAMP, 1 - RAMP, RAMP * 0 + 0.3]) * 255).round().astype(np.uint8)
SYNTAXES = [uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian, uid.ExplicitVRBigEndian]
WINDOW = {"WindowCenter": 200.5, "WindowWidth": 201}  # 100 to 300
WINDOWED = [0, 0, 128, 255, 255, 255]
INSTALLED = Path(pydicom.__file__).parent / "data" / "test_files"

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:pydicom")  # as the decoder does


def shown(*arguments, **tags):
    return np.asarray(decode(write(*arguments, **tags))).astype(int).squeeze()


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ({}, EVEN),
        ({"RescaleSlope": None, "RescaleIntercept": None, "NumberOfFrames": None}, EVEN),
        ({"WindowCenter": None, "WindowWidth": None, "VOILUTSequence": []}, EVEN),
        ({"WindowCenter": 0, "WindowWidth": 0, "PixelPaddingValue": ("US", None)}, EVEN),
        ({"RescaleSlope": -2, "RescaleIntercept": 7}, EVEN[::-1]),
        ({"RescaleSlope": -1, "RescaleIntercept": 500, **WINDOW}, WINDOWED[::-1]),
        ({"RescaleIntercept": 100, **WINDOW}, [0, 128, 255, 255, 255, 255]),
        ({"VOILUTFunction": "", "PresentationLUTShape": "", **WINDOW}, WINDOWED),
        ({"WindowCenter": 200.5, "WindowWidth": 1}, [0, 0, 0, 255, 255, 255]),
        ({"RescaleSlope": 0.001, "WindowCenter": 0.25, "WindowWidth": 0.5}, EVEN),
        ({"RescaleSlope": 0.002, "WindowCenter": 0.5, "WindowWidth": 1}, EVEN),
        (
            {"RescaleSlope": 0.01, "WindowCenter": 2.5, "WindowWidth": 5}
            | {"VOILUTFunction": "LINEAR_EXACT"},
            EVEN,
        ),
        (  # 255 / (1 + e^2), 255 / (1 + e), and so on
            {"WindowCenter": 200, "WindowWidth": 400, "VOILUTFunction": "SIGMOID"},
            [30, 69, 128, 186, 225, 243],
        ),
        ({"PresentationLUTShape": "INVERSE"}, EVEN[::-1]),
        (
            {"PresentationLUTShape": "INVERSE", "PhotometricInterpretation": "MONOCHROME1"},
            EVEN[::-1],
        ),
    ],
)
def test_the_grey_pipeline(tags, expected):
    assert shown(ROW, **tags).tolist() == expected


def test_a_frames_own_functional_groups_come_before_the_shared_ones():
    shared = item(
        PixelValueTransformationSequence=[item(RescaleSlope=1, RescaleIntercept=-1000)],
        FrameVOILUTSequence=[item(WindowCenter=9, WindowWidth=9)],
    )
    own = item(FrameVOILUTSequence=[item(**WINDOW)])
    groups = {"SharedFunctionalGroupsSequence": [shared], "PerFrameFunctionalGroupsSequence": [own]}
    assert shown(ROW + 1000, NumberOfFrames=1, **groups).tolist() == WINDOWED


@pytest.mark.parametrize(
    ("padding", "tags"),
    [
        ([-2000, -2000], {"PixelPaddingValue": ("SS", -2000)}),
        ([-2000, -2000], {"PixelPaddingValue": ("US", 2**16 - 2000), "RescaleIntercept": -1024}),
        ([4000, 3500], {"PixelPaddingValue": ("SS", 4000), "PixelPaddingRangeLimit": ("SS", 3000)}),
    ],
)
@pytest.mark.parametrize("kind", ["MONOCHROME1", "MONOCHROME2"])
def test_padding_is_black_and_is_left_out_of_the_stretch(padding, tags, kind):
    values = np.array([[*padding, *ROW[0]]], np.int16)
    expected = EVEN if kind == "MONOCHROME2" else EVEN[::-1]
    assert shown(values, PhotometricInterpretation=kind, **tags).tolist() == [0, 0, *expected]


@pytest.mark.parametrize("kind", [np.float32, np.float64])
def test_float_pixels(kind):
    values = np.array([[np.nan, -9, *(ROW[0] / 1000 + 3)]], kind)
    key = "FloatPixelPaddingValue" if kind == np.float32 else "DoubleFloatPixelPaddingValue"
    assert shown(values, **{key: -9.0}).tolist() == [0, 0, *EVEN]


def test_one_bit_pixels():
    bits = np.eye(8, dtype=np.uint8)
    packed = ("OB", np.packbits(bits, bitorder="little").tobytes())
    assert np.array_equal(shown(bits, BitsAllocated=1, BitsStored=1, PixelData=packed), bits * 255)


@pytest.mark.parametrize("syntax", SYNTAXES)
def test_bits_outside_those_stored_are_ignored(syntax):
    assert shown(ROW | 0x8000, syntax=syntax, BitsStored=12, **WINDOW).tolist() == WINDOWED
    high = ROW << 4 | 9
    assert shown(high, syntax=syntax, BitsStored=12, HighBit=15, **WINDOW).tolist() == WINDOWED


@pytest.mark.parametrize("syntax", SYNTAXES)
@pytest.mark.parametrize(("bits", "packed"), [(8, True), (8, False), (9, False), (16, False)])
def test_a_voi_table_of_any_width_and_byte_order(syntax, bits, packed):
    entries = np.linspace(2**bits - 1, 0, 502).round()  # more than 8 bits can count
    content = entries.astype(np.uint8).view("<u2") if packed else entries
    table = item(LUTDescriptor=("SS", [502, -100, bits]), LUTData=words(content, syntax))
    found = shown(ROW, syntax=syntax, RescaleIntercept=-100, VOILUTSequence=[table])
    assert np.abs(found - EVEN[::-1]).max() <= 1


def test_a_modality_table_comes_before_the_window_and_a_presentation_table_after():
    halved = item(LUTDescriptor=("US", [0, 0, 16]), LUTData=words(np.arange(2**16) // 2))
    assert shown(ROW * 2, ModalityLUTSequence=[halved], **WINDOW).tolist() == WINDOWED
    falling = item(LUTDescriptor=("US", [256, 0, 12]), LUTData=words(np.linspace(4095, 0, 256)))
    assert shown(ROW, PresentationLUTSequence=[falling]).tolist() == EVEN[::-1]


@pytest.mark.parametrize("syntax", SYNTAXES)
@pytest.mark.parametrize(("bits", "scale"), [(8, None), (8, 1), (16, 1), (16, 256), (16, 257)])
def test_a_palette_of_any_width_and_byte_order(syntax, bits, scale):
    rising = np.arange(512) // 2
    tags = {"PhotometricInterpretation": "PALETTE COLOR"}
    for name, entries in {"Red": rising, "Green": 255 - rising, "Blue": rising * 0 + 9}.items():
        content = entries * scale if scale else entries.astype(np.uint8).view("<u2")
        tags[f"{name}PaletteColorLookupTableDescriptor"] = ("US", [512, 10, bits])
        tags[f"{name}PaletteColorLookupTableData"] = words(content, syntax)
    found = shown(np.array([[0, 410, 9000]], np.uint16), syntax=syntax, **tags)
    assert found.tolist() == [[0, 255, 9], [200, 55, 9], [255, 0, 9]]


@pytest.mark.parametrize("syntax", SYNTAXES)
def test_a_palette_in_segments(syntax):
    tags = {"PhotometricInterpretation": "PALETTE COLOR"}
    for name in ("Red", "Green", "Blue"):  # one entry of 0, then a line of 500 up to white
        tags[f"{name}PaletteColorLookupTableDescriptor"] = ("US", [501, 0, 16])
        tags[f"Segmented{name}PaletteColorLookupTableData"] = words(
            [0, 1, 0, 1, 500, 65535], syntax
        )
    assert shown(ROW, syntax=syntax, **tags).T.tolist() == [EVEN] * 3


def lossless_jpeg(values, bits):
    space = {"colorspace": "RGB", "outcolorspace": "RGB"} if values.ndim == 3 else {}
    return imagecodecs.jpeg8_encode(values, lossless=True, bitspersample=bits, **space)


LOSSLESS = {
    uid.JPEGLosslessSV1: lossless_jpeg,
    uid.JPEGLSLossless: lambda values, _: imagecodecs.jpegls_encode(values),
    uid.JPEG2000Lossless: lambda values, bits: imagecodecs.jpeg2k_encode(
        values, codecformat="j2k", bitspersample=bits, reversible=True
    ),
    uid.HTJ2KLossless: lambda values, _: imagecodecs.htj2k_encode(values, reversible=True),
}


@pytest.mark.parametrize("syntax", LOSSLESS, ids=lambda syntax: syntax.keyword)
@pytest.mark.parametrize("kind", ["unsigned", "signed", "colour"])
def test_lossless_compression_changes_neither_the_picture_nor_its_id(syntax, kind):
    twelve = (RAMP * 4095).astype(np.uint16)
    values = {"unsigned": twelve, "signed": twelve.astype(np.int16) - 2048, "colour": COLOUR}[kind]
    bits = 8 if kind == "colour" else 12
    frame = LOSSLESS[syntax](values.view(np.uint16) & 4095 if kind == "signed" else values, bits)
    plain = examine(write(values, BitsStored=bits))
    packed = examine(write(values, syntax=syntax, frame=frame, BitsStored=bits))
    assert (packed.thumbnail, packed.pixel_id) == (plain.thumbnail, plain.pixel_id)
    expected = COLOUR if kind == "colour" else RAMP * 255
    assert np.abs(np.asarray(plain.thumbnail, int) - expected).max() < 1


def test_12_bit_jpeg():
    values = (RAMP * 4095).astype(np.uint16)
    frame = imagecodecs.jpeg8_encode(values, level=95, bitspersample=12)
    found = shown(values, syntax=uid.JPEGExtended12Bit, frame=frame, BitsStored=12)
    assert np.abs(found - RAMP * 255).max() < 2


def jpeg(values, **options):
    Image.fromarray(values).save(buffer := io.BytesIO(), "JPEG", quality=95, **options)
    return buffer.getvalue()


@pytest.mark.parametrize("said", ["RGB", "YBR_FULL_422"])
@pytest.mark.parametrize("keep_rgb", [False, True])
def test_a_jpegs_colours_are_converted_once_whatever_the_header_says(said, keep_rgb):
    frame = jpeg(COLOUR, keep_rgb=keep_rgb)
    found = shown(COLOUR, syntax=uid.JPEGBaseline8Bit, frame=frame, PhotometricInterpretation=said)
    assert np.abs(found - COLOUR).mean() < 3


@pytest.mark.parametrize(
    ("tags", "reason"),
    [
        ({"frame": jpeg(COLOUR)[:-200]}, "damaged .its JPEG data is not whole"),
        ({"frame": jpeg(COLOUR), "Rows": 8}, "which its header contradicts"),
        ({"PixelData": ("OB", encapsulate([jpeg(COLOUR)] * 2))}, "it has 2 frames"),
        ({"frame": b"video!", "syntax": uid.MPEG2MPML}, "no video that can be decoded"),
        ({"frame": b"pixels", "syntax": uid.UID("1.2.840.10008.1.2.4.52")}, "no decoder for its"),
        ({"frame": jpeg(COLOUR), "Rows": 60000, "Columns": 60000}, "over 250 megapixels"),
        ({"syntax": uid.ExplicitVRLittleEndian, "Rows": 16}, "it has 2 frames"),
    ],
)
def test_what_cannot_be_shown_is_refused(tags, reason):
    with pytest.raises(Unreadable, match=reason):
        shown(COLOUR, **{"syntax": uid.JPEGBaseline8Bit} | tags)


def test_a_deflated_file_is_read_unless_it_unpacks_past_the_limit(monkeypatch):
    deflated = uid.DeflatedExplicitVRLittleEndian
    monkeypatch.setattr(images, "MAX_PIXELS", 10**6)
    assert shown(ROW, syntax=deflated).tolist() == EVEN
    with pytest.raises(Unreadable, match="it unpacks to over 1 MB"):
        shown(np.zeros((1000, 1000), np.uint16), syntax=deflated)


def test_an_anonymiser_changes_the_patient_and_not_the_pixel_id():
    named = examine(write(ROW, PatientID=" 007 ", IssuerOfPatientID="North", **WINDOW))
    bare = examine(write(ROW, PatientID=""))
    assert (named.patient, named.issuer, bare.patient, bare.issuer) == ("007", "North", "", "")
    assert named.pixel_id == bare.pixel_id != examine(write(ROW + 1)).pixel_id


def test_the_examination_and_the_side_are_read():
    uids = {"StudyInstanceUID": "1.2", "SeriesInstanceUID": "1.3", "SOPInstanceUID": "1.4"}
    found = examine(write(ROW, ImageLaterality="L", Laterality="R", **uids))
    assert (found.study, found.series, found.instance) == ("1.2", "1.3", "1.4")
    assert (found.laterality, examine(write(ROW, Laterality="R")).laterality) == ("L", "R")


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ({"Modality": "CT"}, (100, 300, "HU")),
        ({"Modality": "CT", "RescaleType": "US"}, (100, 300, "")),
        ({"Modality": "CT", "VOILUTFunction": "SIGMOID"}, (-100, 400, "HU")),
        ({"Modality": "CR", "PhotometricInterpretation": "MONOCHROME1"}, (300, 100, "")),
    ],
)
def test_depth_is_in_the_files_units_and_keeps_what_the_window_cuts_off(tags, expected):
    found = depth(write(ROW, RescaleIntercept=-100, **WINDOW, **tags))
    assert found.values.tolist() == [[-100, 0, 100, 200, 300, 400]]
    assert (found.black, found.white, found.unit) == expected


@pytest.mark.parametrize(
    ("tags", "applied"),
    [
        ({"SOPClassUID": uid.XRayAngiographicImageStorage}, False),
        ({"SOPClassUID": uid.XRayRadiofluoroscopicImageStorage}, False),
        ({"Modality": "XA"}, False),
        ({"Modality": "CR"}, True),
    ],
)
def test_angiographys_modality_table_is_not_for_display(tags, applied):
    squared = item(LUTDescriptor=("US", [501, 0, 16]), LUTData=words(np.arange(501) ** 2 // 4))
    expected = [0, 10, 41, 92, 163, 255] if applied else EVEN
    assert shown(ROW, ModalityLUTSequence=[squared], **tags).tolist() == expected


RECTANGLE = {
    "ShutterShape": "RECTANGULAR",
    "ShutterLeftVerticalEdge": 2,
    "ShutterRightVerticalEdge": 5,
    "ShutterUpperHorizontalEdge": 3,
    "ShutterLowerHorizontalEdge": 4,
}
CIRCLE = {
    "ShutterShape": "CIRCULAR",
    "CenterOfCircularShutter": [3, 4],
    "RadiusOfCircularShutter": 2,
}
TRIANGLE = {"ShutterShape": "POLYGONAL", "VerticesOfThePolygonalShutter": [1, 2, 4, 2, 4, 5]}
BOTH = RECTANGLE | CIRCLE | {"ShutterShape": ["RECTANGULAR", "CIRCULAR"]}
ENHANCED = [item(FrameDisplayShutterSequence=[item(**RECTANGLE)])]
OPEN = "####### " * 5


@pytest.mark.parametrize("colour", [False, True])
@pytest.mark.parametrize(
    ("tags", "visible"),
    [
        (RECTANGLE, "....... ....... .####.. .####.. ......."),
        (CIRCLE, "...#... ..###.. .#####. ..###.. ...#..."),
        (TRIANGLE, ".#..... .##.... .###... .####.. ......."),
        (BOTH, "....... ....... .####.. ..###.. ......."),
        ({"SharedFunctionalGroupsSequence": ENHANCED}, "....... ....... .####.. .####.. ......."),
        ({"ShutterShape": "CIRCULAR"}, OPEN),
        (dict.fromkeys(RECTANGLE, 0) | {"ShutterShape": "RECTANGULAR"}, OPEN),
    ],
)
def test_a_shutter_of_each_shape(tags, visible, colour):
    found = shown(np.full((5, 7, 3) if colour else (5, 7), 200, np.uint8), **tags)
    expected = [[200 * (each == "#") for each in row] for row in visible.split()]
    assert np.atleast_3d(found)[..., 0].tolist() == expected


def test_a_bitmap_shutter():
    data = pydicom.dcmread(write(np.full((4, 4), 200, np.uint8), ShutterShape="BITMAP"))
    data.ShutterOverlayGroup = 0x6000
    for element, value in {0x10: 4, 0x11: 4, 0x100: 1, 0x102: 0}.items():
        data.add_new((0x6000, element), "US", value)
    diagonal = np.packbits(np.eye(4, dtype=bool), bitorder="little")
    data.add_new((0x6000, 0x3000), "OW", diagonal.tobytes())
    data.save_as("x.dcm")
    assert np.array_equal(decode(Path("x.dcm")), 200 - 200 * np.eye(4))


def test_a_circular_shutter_is_round_on_oblong_pixels():
    tags = CIRCLE | {"CenterOfCircularShutter": [25, 50], "RadiusOfCircularShutter": 40}
    visible = shown(np.full((50, 100), 200, np.uint8), PixelSpacing=[2, 1], **tags) > 50
    assert [visible.any(axis).sum() for axis in (0, 1)] == pytest.approx([81, 81], abs=3)


@pytest.mark.parametrize(("given", "covered"), [(0, 0), (2**16 - 1, 255)])
def test_what_a_shutter_covers_has_its_shade_and_is_left_out_of_the_stretch(given, covered):
    values = np.array([[4000, *ROW[0], 4000]], np.uint16)
    tags = RECTANGLE | {"ShutterRightVerticalEdge": 7, "ShutterUpperHorizontalEdge": 1}
    tags |= {"ShutterPresentationValue": given, "PhotometricInterpretation": "MONOCHROME1"}
    assert shown(values, **tags).tolist() == [covered, *EVEN[::-1], covered]


@pytest.mark.parametrize(
    ("tags", "what"),
    [
        ({"SOPClassUID": uid.RTDoseStorage}, "radiation dose map"),
        ({"Modality": "RTDOSE"}, "radiation dose map"),
        ({"SOPClassUID": uid.SegmentationStorage}, "segmentation"),
        ({"Modality": "SEG"}, "segmentation"),
    ],
)
def test_a_dose_map_and_a_segmentation_are_no_images(tags, what):
    with pytest.raises(Unreadable, match=f"cannot be read: it is a DICOM {what}"):
        shown(ROW, **tags)


def test_a_large_picture_gets_the_shades_of_a_small_one():
    large = np.tile(ROW.astype(np.int16) - 200, (500, 100))
    assert np.array_equal(shown(large), np.tile(EVEN, (500, 100)))


@pytest.mark.parametrize("syntax", SYNTAXES)
def test_a_file_with_no_preamble_and_no_extension(syntax):
    data = pydicom.dcmread(write(ROW, syntax=syntax))
    Path("x.dcm").unlink()
    del data.file_meta
    data.preamble = None
    data.save_as("IM1", implicit_vr=syntax.is_implicit_VR, little_endian=syntax.is_little_endian)
    assert list(image_files(Path())) == [Path("IM1")]
    assert np.asarray(decode(Path("IM1"))).tolist() == [EVEN]


@pytest.mark.parametrize(
    "pattern", ["MR_small*", "rtdose*_1frame*", "liver*", "SC_rgb_rle_??bit.dcm", "SC_rgb_*gdcm.*"]
)
def test_pydicoms_files_of_one_picture_in_several_encodings_agree(pattern):
    def as_image(path):
        """Those of 1 and 32 bits are a segmentation and a dose map, so give them another kind."""
        content = path.read_bytes().replace(b"RTDOSE", b"OT    ").replace(b"SEG ", b"OT  ")
        content = content.replace(b".1.1.481.2", b".1.1.481.1").replace(b".1.1.66.4", b".1.1.77.1")
        return np.asarray(decode(path, content), int)

    first, *others = map(as_image, sorted(INSTALLED.glob(pattern)))
    assert (first.max(), bool(others)) == (255, True)
    assert all(np.abs(each - first).mean() < 3 for each in others)
