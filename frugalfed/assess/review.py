"""A site's own review of wrong answers and doubtful labels. It shows images, so it stays there."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from frugalfed.assess.doubts import doubts
from frugalfed.client.interface import UNLABELLED
from frugalfed.client.page.review import HeatMap, Review
from frugalfed.client.site import cache, pinned, readers
from frugalfed.client.site.folder import SiteFolder
from frugalfed.client.site.real_site import snapshot
from frugalfed.client.store import images, labels, page_answers, sheets
from frugalfed.core.errors import InputError
from frugalfed.data.images import THUMBNAIL_SIDE, as_png
from frugalfed.nn.explain import heat_map
from frugalfed.nn.predict import Predictor
from frugalfed.report.page import Block, Heading, Pictures, Table
from frugalfed.targets.answers import answers_of


class SiteReview:
    """Each list has at most `most` images, the worst first."""

    def __init__(self, model: Predictor, path: Path, most: int) -> None:
        self.site = SiteFolder(path)
        classes = model.classes
        taken = snapshot(self.site, classes)
        if not len(rows := np.flatnonzero(taken["labels"] != UNLABELLED)):
            raise InputError(f"{path} has no label to review yet. Label some images first.")
        every = pinned.ids_of(taken)
        ids = [every[row] for row in rows]
        given = taken["labels"][rows]
        held = taken["held_out"][rows]
        self._labels = {image: classes[at] for image, at in zip(ids, given, strict=True)}
        with self.site.reading() as db:
            self._paths = {each.id: each.last_path for each in images.known(db)}
        inputs = model.saved.blueprint.preprocessing
        pixels = cache.pixel_array(self.site, every, inputs.size, inputs.channels, inputs.decoder)
        scored = model.score(pixels, rows)
        self._model = model
        self._pixels = pixels
        self._rows = dict(zip(ids, rows, strict=True))

        answers = answers_of(scored.raw, classes, model.decision)
        wrong = np.flatnonzero(held & (answers.chosen != given))
        self._wrong = {
            ids[at]: f"{classes[answers.chosen[at]]} ({answers.confidence[at]:.0%})"
            for at in wrong[np.argsort(-answers.confidence[wrong])][:most]
        }
        self.wrong_summary = f"The model is wrong for {len(wrong)} of {held.sum()} held-out images."

        trained = np.flatnonzero(~held)
        confirmed = self._confirmed()
        found = [
            (ids[trained[at]], classes[looks_like])
            for at, looks_like in doubts(scored.features[trained], given[trained], len(classes))
            if ids[trained[at]] not in confirmed
        ]
        self._looks_like = dict(found[:most])
        self.doubts_summary = f"{len(found)} of {len(trained)} labels for training look mistaken."

    def _confirmed(self) -> set[str]:
        """The images whose label was given in a review, or by two readers."""
        with self.site.reading() as db:
            readings = labels.readings(db).values()
            reviewed = page_answers.reviewed(db)
        named = self.site.config.class_named
        return reviewed | {
            image
            for image, label in self._labels.items()
            if sum(image in own and named(own[image]) == label for own in readings) > 1
        }

    @property
    def doubted(self) -> dict[str, str]:
        """Image -> path, in order of id, so that a second reader learns nothing from the order."""
        return {image: self._paths[image] for image in sorted(self._looks_like)}

    def for_page(self) -> Review:
        """What the labelling page needs to have the doubtful labels confirmed or corrected."""
        try:
            self._heat_map(next(iter(self._looks_like)))
        except InputError:  # not every kind of network has one
            return Review(self._looks_like)
        return Review(self._looks_like, self._heat_map)

    def _heat_map(self, image: str) -> HeatMap:
        name = self._looks_like[image]
        heat = heat_map(self._model, np.array(self._pixels[self._rows[image]]), name)
        caption = f"Where the model sees {name}. The map covers {heat.covered:.0%} of its score."
        return HeatMap(heat.values, caption)

    def blocks(self) -> Iterator[Block]:
        note = "This page shows patients' images and file names. Keep it at the site."
        yield Heading("Where the model is wrong", f"{note} {self.wrong_summary}")
        note = "Correcting held-out labels only where the model differs would flatter its scores."
        yield from self._pictures("The most confident first", "The model says", self._wrong, note)
        yield Heading("Labels that look mistaken", self.doubts_summary)
        note = "Hard images and rare classes come up here too, so have a person read them again."
        yield from self._pictures("The most doubtful first", "Looks like", self._looks_like, note)
        yield from self._agreement()

    def _pictures(
        self, title: str, opening: str, captions: Mapping[str, str], note: str
    ) -> Iterator[Block]:
        shown = []
        for image, caption in captions.items():
            path = self._paths[image]
            if (picture := cache.original(self.site, image)) is None:
                raise InputError(f"{path} changed during the review. Run it again.")
            lines = f"Labelled {self._labels[image]}", f"{opening} {caption}", path
            shown.append((as_png(picture, THUMBNAIL_SIDE), lines))
        with self.site.writing() as db:  # so that an erasure tells of this copy
            sheets.note_named(db, [(self._paths[each], each) for each in captions], exported=True)
        if shown:
            yield Pictures(title, shown, note)

    def _agreement(self) -> Iterator[Block]:
        with self.site.reading() as db:
            pairs = list(readers.agreement(db, self.site.config))
        yield Heading("Agreement between annotators", "" if pairs else "No image has two readers.")
        if not pairs:
            return
        rows: list[list[object]] = [["Annotators", "Images", "Same label", "Kappa"]]
        for each in pairs:
            kappa = "-" if each.kappa is None else f"{each.kappa:.2f}"
            rows.append([" and ".join(each.readers), each.images, each.same, kappa])
        note = (
            "Kappa is 1 for full agreement, and 0 for what chance would give. Images that were "
            "read again because they were doubtful make agreement look worse than it is."
        )
        yield Table("Agreement", rows, note)
