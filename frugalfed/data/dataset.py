"""Labelled images in memory, from which simulated sites and a test set are drawn."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from frugalfed.core.arrays import Integers, Mask, Pixels
from frugalfed.core.errors import InputError
from frugalfed.core.registry import DATASETS
from frugalfed.core.seeds import stream
from frugalfed.core.settings import DatasetSettings
from frugalfed.data.cases import Form
from frugalfed.data.frames import FrameArray
from frugalfed.data.grouping import FILE
from frugalfed.data.image_arrays import frames_in, usual_parts, with_at_most
from frugalfed.data.images import fit
from frugalfed.data.label_arrays import Vocabulary
from frugalfed.targets.labels import reordered, strata

TEST_SHARE = 0.2


@dataclass(frozen=True)
class Split:
    images: Pixels  # [N, channels, height, width]; with `offsets`, the frames of all cases
    labels: Integers  # [N], or [N, C] for findings
    groups: Integers | None = None  # [N]: equal for the images of one patient or lesion
    sources: NDArray[np.str_] | None = None  # [N]: the clinic or device that took each
    patients_known: bool = False  # whether the data came with any patient's id
    offsets: Integers | None = None  # these two are as in a `FrameArray`
    parts: NDArray[np.str_] | None = None

    @property
    def frames(self) -> FrameArray:
        return FrameArray(self.images, self.offsets, self.parts)

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: Integers) -> "Split":
        groups = None if self.groups is None else self.groups[rows]
        sources = None if self.sources is None else self.sources[rows]
        frames = self.frames.take(rows)
        return Split(
            frames.pixels,
            self.labels[rows],
            groups,
            sources,
            self.patients_known,
            frames.offsets,
            frames.parts,
        )

    def relabelled(self, old: Sequence[str], new: Sequence[str]) -> "Split":
        """The same images, labelled by position in another order of the same classes."""
        return replace(self, labels=reordered(self.labels, old, new))

    def with_at_most(self, frames: int) -> "Split":
        """So many frames of each part, as of a file."""
        fewer = with_at_most(self.frames, frames)
        return replace(self, images=fewer.pixels, offsets=fewer.offsets, parts=fewer.parts)

    def fitted(self, size: int, channels: int) -> "Split":
        if self.images.shape[1:] == (channels, size, size):
            return self
        grey = self.images.shape[1] == 1
        pictures = (Image.fromarray(x[0] if grey else x.transpose(1, 2, 0)) for x in self.images)
        return replace(self, images=np.stack([fit(each, size, channels) for each in pictures]))


def commonest(groups: Integers, values: Integers) -> tuple[Integers, Integers]:
    """Each image's group, numbered from 0, and each group's commonest value; ties go low."""
    group_of = np.unique(groups, return_inverse=True)[1]
    counts = np.zeros((group_of.max() + 1, values.max() + 1), np.int32)
    np.add.at(counts, (group_of, values), 1)
    return group_of, counts.argmax(axis=1)


def held_for_testing(labels: Integers, groups: Integers | None) -> Mask:
    """A fifth of each class's groups, the same at every seed."""
    patients = np.arange(len(labels)) if groups is None else groups
    group_of, label_of = commonest(patients, strata(labels))
    held = np.zeros(len(label_of), bool)
    for label in np.unique(label_of).tolist():
        order = stream(0, "test", label).permutation(np.flatnonzero(label_of == label))
        held[order[: round(len(order) * TEST_SHARE)]] = True
    if not held.any():
        unit = "images" if len(held) == len(labels) else "groups"
        raise InputError(f"Too few {unit} to hold any out for testing. Give 3 or more per class.")
    return held[group_of]


@dataclass(frozen=True)
class Dataset:
    classes: tuple[str, ...]
    train: Split
    test: Split
    parts: tuple[str, ...] = ()  # these two are as in a `Form`
    cases: str | None = None

    @property
    def form(self) -> Form:
        return Form(findings=self.train.labels.ndim == 2, parts=self.parts, cases=self.cases)

    @classmethod
    def from_arrays(
        cls,
        images: ArrayLike | Sequence[Mapping[str, ArrayLike]],
        labels: ArrayLike | Sequence[Collection[str]],
        *,
        classes: Sequence[str] | None = None,
        test_images: ArrayLike | Sequence[Mapping[str, ArrayLike]] | None = None,
        test_labels: ArrayLike | Sequence[Collection[str]] | None = None,
        groups: ArrayLike | None = None,
    ) -> "Dataset":
        """Check and wrap uint8 images: [N, H, W], [N, H, W, C] or [N, C, H, W], with C 1 or 3.

        Cases of several frames are a list, each a volume [slices, H, W], or a mapping from the
        names of its parts to images or volumes. Labels are class names, or positions in `classes`.
        Findings are lists of names, or [N, C] of 1, 0 and -1 for "cannot tell".

        Without test images, a fifth of each class is held out, the same fifth at every seed.
        `groups` names the patient or lesion of each of `images`; a group stays on one side of
        every split, and at one site.
        """
        if (test_images is None) != (test_labels is None):
            raise InputError("Give both test_images and test_labels, or neither.")
        vocabulary = Vocabulary.of(labels, classes)
        names = vocabulary.names
        train = _checked(images, labels, vocabulary, "")
        parts = usual_parts(train.frames)
        if groups is not None:
            numbers = np.unique(np.asarray(groups).ravel().astype(str), return_inverse=True)[1]
            if len(numbers) != len(train):
                raise InputError(f"{len(train)} images have {len(numbers)} groups. Give one each.")
            train = replace(train, groups=numbers, patients_known=True)
        if test_images is not None and test_labels is not None:
            return cls(names, train, _checked(test_images, test_labels, vocabulary, "test_"), parts)
        held = held_for_testing(train.labels, train.groups)
        return cls(
            names, train.take(np.flatnonzero(~held)), train.take(np.flatnonzero(held)), parts
        )


def _checked(images: Any, labels: Any, vocabulary: Vocabulary, prefix: str) -> Split:
    frames = frames_in(images, f"{prefix}images")
    encoded = vocabulary.encoded(labels, f"{prefix}labels")
    if len(encoded) != len(frames):
        raise InputError(f"{len(frames)} {prefix}images have {len(encoded)} labels. Give one each.")
    return Split(frames.pixels, encoded, offsets=frames.offsets, parts=frames.parts)


def load_dataset(settings: DatasetSettings, seed: int, given: Dataset | None = None) -> Dataset:
    """The run's images at the model's size: the seed's draw to train on, and those to score."""
    if settings.labels is not None and settings.name != "folder":
        raise InputError("dataset.labels describes a folder of images. Add dataset=folder.")
    if settings.cases not in (None, FILE) and settings.name != "folder":
        raise InputError("dataset.cases joins the files of a folder. Add dataset=folder.")
    whole: Dataset = given or DATASETS.find(settings.name)(settings)
    if settings.findings and not whole.form.findings:
        raise InputError("This data set has one class per image. Leave out dataset.findings.")
    if given:
        train_split, test_split = (
            each.with_at_most(settings.frames) for each in (given.train, given.test)
        )
        whole = replace(given, train=train_split, test=test_split)
    pool = whole.train if settings.keep_groups else replace(whole.train, groups=None)
    train, validation = draw(len(pool), pool.groups, settings, seed)
    test = pool.take(validation) if settings.validation_images else whole.test
    shape = settings.size, settings.channels
    return replace(whole, train=pool.take(train).fitted(*shape), test=test.fitted(*shape))


def draw(
    size: int, groups: Integers | None, settings: DatasetSettings, seed: int
) -> tuple[Integers, Integers]:
    """The positions, in a pool of that size, of the seed's training and validation images."""
    order = stream(seed, "draw").permutation(size)
    available = size - settings.validation_images
    if groups is not None and settings.keep_groups and settings.validation_images and available > 0:
        # Whole groups, so the one that the cut would divide goes to the validation images.
        ranks = stream(seed, "draw groups").permutation(groups.max() + 1)[groups]
        order = order[np.argsort(ranks[order], kind="stable")]
        available = int(np.searchsorted(ranks[order], ranks[order[available]]))
    count = settings.train_images or available
    if not 0 < count <= available:
        raise InputError(
            f"dataset={settings.name} has {size} training images. "
            "Lower dataset.train_images and dataset.validation_images until their sum fits."
        )
    return order[:count], order[available:]
