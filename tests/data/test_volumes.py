"""What a model and a reader see of a volume or a clip."""

import gzip
from itertools import permutations, product
from pathlib import Path

import nibabel
import numpy as np
import pytest
import tifffile
from dicom_files import write
from PIL import Image
from pydicom import uid
from volume_files import as_nifti, phantom, write_enhanced, write_nifti, write_series, write_video

from frugalfed.core.settings import Preprocessing
from frugalfed.core.windows import checked_window
from frugalfed.data import images
from frugalfed.data.cases import Case, Part
from frugalfed.data.unlabelled import find_cases
from frugalfed.data.volumes import Volume, case_frames

CT = phantom()
MR = (CT + 1000) * np.arange(1, 7, dtype=np.int16)[:, None, None]  # each slice is brighter
SHADES = range(20, 220, 4)
CLIP = np.stack([np.full((32, 48, 3), (shade, 0, 100), np.uint8) for shade in SHADES])


def inputs(**changes):
    usual = {"size": 32, "channels": 3, "mean": (0,), "std": (1,), "decoder": 3}
    return Preprocessing(**usual | {"window": "auto", "frames": 16} | changes)


def only_case(path):
    path = Path(path)
    found = find_cases(Path(), sorted(path.iterdir()) if path.is_dir() else [path])
    assert not found.unreadable
    (case,) = found.cases
    return case


def seen(path, **changes):
    return case_frames(Path(), only_case(path), inputs(**changes))


def reason(path):
    with pytest.raises(images.Unreadable) as error:
        images.examine(Path(path))
    return error.value.reason


@pytest.mark.parametrize("frames", [4, 16])
@pytest.mark.parametrize(("volume", "modality"), [(CT, "CT"), (MR, "MR"), (MR // 64, "MR")])
def test_every_format_gives_the_same_case(volume, modality, frames):
    write_series("series", volume, modality, WindowCenter=100, WindowWidth=50)
    write_enhanced("one.dcm", volume, modality)
    write_nifti("x.nii.gz", volume)
    write_nifti("x.nii", volume.astype(np.float32))
    tifffile.imwrite("x.tif", volume, photometric="minisblack")
    first, *others = (
        seen(path, frames=frames) for path in ("series", "one.dcm", "x.nii.gz", "x.nii", "x.tif")
    )
    assert len(np.unique(first.pixels, axis=0)) == min(frames, 6)
    assert [each.id() for each in others] == [first.id()] * 4


def test_a_nifti_is_upright_however_its_axes_are_stored():
    expected = seen(write_nifti("x.nii", CT)).id()
    for axes, signs in product(permutations(range(3)), product((1, -1), repeat=3)):
        nibabel.save(as_nifti(CT).as_reoriented(np.c_[axes, signs]), "x.nii.gz")
        assert seen("x.nii.gz").id() == expected, (axes, signs)


def test_the_patients_left_is_on_the_right_and_their_front_on_top():
    voxels = np.zeros((8, 8, 8), np.uint8)
    voxels[0, -1, -1] = 255  # in NIfTI: leftmost, foremost and uppermost
    nibabel.save(nibabel.Nifti2Image(voxels, np.eye(4)), "x.nii")
    assert np.argwhere(seen("x.nii", size=8).pixels[:, 0]).tolist() == [[7, 0, 7]]


def test_a_series_that_is_stored_turned_is_upright():
    write_series("turned", np.rot90(CT, axes=(1, 2)), ImageOrientationPatient=[0, 1, 0, -1, 0, 0])
    assert seen("turned").id() == seen(write_nifti("x.nii", CT)).id()


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(("low", "high"), [(30, 45), (-850, -700), (400, 600)])
def test_tissues_that_differ_only_in_hounsfield_units_look_different(low, high, channels):
    write_series("low", np.full_like(CT, low))
    write_series("high", np.full_like(CT, high))
    darker, brighter = (
        seen(name, channels=channels).pixels.astype(int) for name in ("low", "high")
    )
    assert (brighter - darker).max() >= 4


@pytest.mark.parametrize(("window", "shade"), [("soft", 140), ("brain", 191), ("0/400", 166)])
def test_a_chosen_window(window, shade):
    """60 HU is 220 of the 400 above -160, 60 of the 80 above 0, and 260 of the 400 above -200."""
    slices = write_series("ct", np.full_like(CT, 60))
    for path in ("ct", slices[0], write_nifti("no-air.nii", np.full_like(CT, 60))):
        assert np.unique(seen(path, window=window).pixels).tolist() == [shade]


@pytest.mark.parametrize("window", ["lungs", "40", "40/0", "nan/1", "1/2/3"])
def test_a_wrong_window_is_refused(window):
    with pytest.raises(ValueError, match="give auto, lung"):
        checked_window(window)


def test_a_volume_is_scaled_as_a_whole():
    write_series("mr", MR, "MR")
    assert seen("mr").pixels.max(axis=(1, 2, 3)).tolist() == [42, 85, 128, 170, 212, 255]
    with Volume(Path(), *only_case("mr").parts) as volume:
        assert [np.max(volume.picture(at)) for at in (0, 5)] == [42, 255]
        assert {(volume.depth(at).black, volume.depth(at).white) for at in (0, 5)} == {(0, 11400)}


def test_a_reader_gets_hounsfield_units_in_the_files_window():
    write_series("ct", CT, WindowCenter=-600, WindowWidth=1501)
    for path, black in (("ct", -1350.5), (write_nifti("x.nii", CT), -160)):
        with Volume(Path(), *only_case(path).parts) as volume:
            depth = volume.depth(2)
            assert volume.ct_window().black == black
        assert (depth.unit, depth.black) == ("HU", black)
        assert np.array_equal(depth.values, CT[2])


@pytest.mark.parametrize("size", [32, 300])
def test_a_lone_image_is_seen_as_ever(size):
    Image.fromarray(np.random.default_rng(0).integers(256, size=(700, 600), dtype="u1")).save(
        "x.jpg"
    )
    mirrored = write_series("ct", CT[:1], ImageOrientationPatient=[-1, 0, 0, 0, 1, 0])[0]
    for path in (Path("x.jpg"), mirrored):
        assert np.array_equal(seen(path, size=size).pixels, [images.model_input(path, size, 3)])


def test_only_the_frames_that_a_model_sees_are_read():
    paths = write_series("ct", phantom(40))
    read = []

    def noting(path):
        read.append(path)
        return path.read_bytes()

    case_frames(Path(), only_case("ct"), inputs(frames=4), noting)
    assert read == paths[5::10]


def test_a_case_of_very_many_parts_is_bounded_too():
    write_nifti("x.nii", CT)
    case = Case("", "", (Part("", ("x.nii",), len(CT)),) * 100)
    assert len(case_frames(Path(), case, inputs(frames=2)).pixels) == 32


def test_a_few_times_are_parts_and_many_are_spread_over():
    write_nifti("two.nii.gz", np.stack([CT, phantom(organ=0)]))
    write_series("two", CT, TemporalPositionIdentifier=1, first=10)
    write_series("two", phantom(organ=0), TemporalPositionIdentifier=2)
    assert seen("two.nii.gz").parts == ("1",) * 6 + ("2",) * 6
    assert seen("two.nii.gz").id() == seen("two").id()
    (part,) = only_case(write_nifti("many.nii", np.stack([CT] * 6))).parts
    assert [divmod(at, 6) for at in part.spread(3)] == [(1, 1), (3, 3), (5, 5)]


def test_imagejs_channels_are_parts():
    tifffile.imwrite("x.tif", np.stack([MR, MR[::-1]], axis=1).astype("u2"), imagej=True)
    found = seen("x.tif")
    assert found.parts == ("1",) * 6 + ("2",) * 6
    assert np.array_equal(found.pixels[:6], found.pixels[:5:-1])


@pytest.mark.parametrize(
    ("name", "codec"), [("x.mp4", "mp4v"), ("x.avi", "MJPG"), ("x.webm", "VP90"), ("x.dcm", "mp4v")]
)
def test_any_frame_of_a_clip(name, codec):
    content = write_video(name.replace(".dcm", ".mp4"), CLIP, codec).read_bytes()
    if name == "x.dcm":
        write(CLIP[0], name, uid.MPEG4HP41, frame=content, NumberOfFrames=len(CLIP))
    (part,) = only_case(name).parts
    assert (part.frames, part.rate) == (50, 20)
    with Volume(Path(), part) as clip:
        for at in (25, 26, 49, 0, 40, 13):
            assert clip.picture(at).getpixel((9, 9)) == pytest.approx((SHADES[at], 0, 100), abs=6)


def test_a_cine_has_its_rate():
    write(CLIP[0], NumberOfFrames=50, PixelData=("OB", CLIP.tobytes()), FrameTime=40)
    assert '"frames":50,"rate":25.0' in only_case("x.dcm").to_json()


def test_eight_bit_values_keep_their_scale_at_any_size():
    values = np.random.default_rng(0).integers(99, 102, (2, 600, 8), np.uint16)
    assert seen(write_nifti("x.nii", values)).pixels.mean() == pytest.approx(100, abs=1)


def test_volumes_that_differ_in_one_voxel_are_not_one_picture():
    other = CT.copy()
    other[1, 0, 0] += 1
    for save, name in ((write_nifti, "x.nii.gz"), (write_enhanced, "x.dcm")):
        first, second = (images.examine(save(name, each)) for each in (CT, other))
        assert first.pixel_id != second.pixel_id
        assert first.look != second.look
    packed, plain = (images.examine(write_nifti(name, CT)) for name in ("x.nii.gz", "x.nii"))
    assert packed.pixel_id == plain.pixel_id


@pytest.mark.parametrize("name", ["x.nii", "x.nii.gz", "x.dcm", "x.mp4", "x.avi", "x.mkv"])
def test_a_file_that_is_cut_short_is_damaged(name):
    save = write_enhanced if name == "x.dcm" else write_nifti
    path = write_video(name, CLIP) if name in ("x.mp4", "x.avi", "x.mkv") else save(name, CT)
    path.write_bytes(path.read_bytes()[:-30])
    assert "damaged" in reason(path)


@pytest.mark.parametrize(
    ("shape", "said"),
    [((2000, 2000, 1001), "over 4 billion voxels"), ((2, 2, 500, 401), "over 200,000 frames")],
)
def test_past_the_limits_the_header_is_enough_to_refuse(shape, said):
    header = as_nifti(CT).header
    header.set_data_shape(shape)
    Path("x.nii.gz").write_bytes(gzip.compress(header.binaryblock + bytes(1000)))
    assert said in reason("x.nii.gz")
    frames = int(np.prod(shape[2:]))
    assert said in reason(write(CT[0], Rows=shape[0], Columns=shape[1], NumberOfFrames=frames))


def test_a_packed_volume_is_refused_before_it_unpacks_past_the_limit():
    header = as_nifti(CT.astype(np.float64)).header
    header.set_data_shape((1000, 1000, 1000))
    Path("x.nii.gz").write_bytes(gzip.compress(header.binaryblock + bytes(1000)))
    assert "unpacks to over 4 GB" in reason("x.nii.gz")


def test_what_follows_the_voxels_is_not_unpacked():
    content = gzip.compress(as_nifti(CT).to_bytes() + bytes(2**22))
    Path("x.nii.gz").write_bytes(content[:-8] + b"no check")
    assert images.examine(Path("x.nii.gz")).acquisition.frames == 6
