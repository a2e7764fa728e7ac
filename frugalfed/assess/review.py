"""A site's own page of wrong answers and doubtful labels. It shows images, so it stays there."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from frugalfed.assess.doubts import agreements, doubts
from frugalfed.client.interface import UNLABELLED
from frugalfed.client.site import cache, pinned
from frugalfed.client.site.folder import SiteFolder
from frugalfed.client.site.real_site import snapshot
from frugalfed.client.store import images, labels, sheets
from frugalfed.core.errors import InputError
from frugalfed.data.images import THUMBNAIL_SIDE, as_png
from frugalfed.nn.image_set import ImageSet
from frugalfed.nn.predict import Model
from frugalfed.report.figures import with_interval
from frugalfed.report.page import Block, Heading, Pictures, Table


class Review:
    """Each list has at most `most` images, the worst first."""

    def __init__(self, model: Model, path: Path, most: int) -> None:
        self.site, self._classes = SiteFolder(path), model.classes
        taken, network = snapshot(self.site, model.classes), model.network
        if not len(rows := np.flatnonzero(taken["labels"] != UNLABELLED)):
            raise InputError(f"{path} has no label to review yet. Label some images first.")
        every, inputs = pinned.ids_of(taken), network.blueprint.preprocessing
        self._patient_of = dict(zip(every, taken["patients"].tolist(), strict=True))
        self._ids, self._labels = [every[row] for row in rows], taken["labels"][rows]
        pixels = cache.pixel_array(self.site, every, inputs.size, inputs.channels)
        scores = network.score(ImageSet.on(network.device, pixels, rows), features=True)
        self._probs = model.decision.probabilities(scores.probs.cpu().numpy())
        self._answers = model.decision.answers(self._probs, model.classes)
        held = taken["held_out"][rows]
        wrong = np.flatnonzero(held & (self._answers != self._labels))
        self._wrong = wrong[np.argsort(-self._probs[wrong, self._answers[wrong]])][:most]
        self._doubted: dict[int, int] = {}  # with the class that it looks like
        found = 0
        if len(trained := np.flatnonzero(~held)) > 1:
            features = scores.features.cpu().numpy()[trained]
            doubt, rather = doubts(features, self._labels[trained], len(model.classes))
            found = int((doubt > 0).sum())
            self._doubted = {
                trained[at]: rather[at] for at in np.argsort(-doubt)[: min(most, found)]
            }
        self.summary = (
            f"The model is wrong for {len(wrong)} of {held.sum()} held-out images.",
            f"{found} of {len(trained)} labels for training go against those of similar images.",
        )
        with self.site.reading() as db:
            self._paths = {each.id: each.last_path for each in images.known(db)}

    @property
    def doubted(self) -> dict[str, str]:
        """Image -> path, in order of id, so that a second reader learns nothing from the order."""
        return {key: self._paths[key] for key in sorted(self._ids[at] for at in self._doubted)}

    def blocks(self) -> Iterator[Block]:
        note = "This page shows patients' images and file names. Keep it at the site."
        yield Heading("Where the model is wrong", f"{note} {self.summary[0]}")
        captions = [
            f"The model says {self._classes[answer]} ({self._probs[at, answer]:.0%})"
            for at, answer in zip(self._wrong, self._answers[self._wrong], strict=True)
        ]
        note = "Correcting held-out labels only where the model differs would flatter its scores."
        yield from self._pictures("The most confident first", self._wrong.tolist(), captions, note)
        yield Heading("Labels that look mistaken", self.summary[1])
        captions = [f"It looks like {self._classes[each]}" for each in self._doubted.values()]
        note = "Hard images and rare classes come up here too, so have a person read them again."
        yield from self._pictures("The most doubtful first", [*self._doubted], captions, note)
        yield from self._agreement()

    def _pictures(
        self, title: str, rows: Sequence[int], captions: Sequence[str], note: str
    ) -> Iterator[Block]:
        shown, named = [], []
        for at, caption in zip(rows, captions, strict=True):
            key = self._ids[at]
            if (picture := cache.original(self.site, key)) is None:
                raise InputError(f"{self._paths[key]} changed during the review. Run it again.")
            lines = f"Labelled {self._classes[self._labels[at]]}", caption, self._paths[key]
            shown.append((as_png(picture, THUMBNAIL_SIDE), lines))
            named.append((self._paths[key], key))
        with self.site.writing() as db:  # so that an erasure tells of this copy
            sheets.note_named(db, named, exported=True)
        if shown:
            yield Pictures(title, shown, note)

    def _agreement(self) -> Iterator[Block]:
        with self.site.reading() as db:
            given = labels.readings(db)
        named = self.site.config.class_named
        readings = {
            who: {image: named(label) or label for image, label in own.items()}
            for who, own in given.items()
        }
        rows = [
            [
                " and ".join(e.people),
                e.images,
                with_interval(e.same),
                "-" if e.kappa is None else f"{e.kappa:.2f}",
            ]
            for e in agreements(readings, self._patient_of)
        ]
        yield Heading("Agreement between annotators", "" if rows else "No image has two readers.")
        if rows:
            note = (
                "Kappa is 1 for full agreement, and 0 for what chance would give. Images that were "
                "read again because they were doubtful make agreement look worse than it is."
            )
            yield Table("Agreement", [["Annotators", "Images", "Same label", "Kappa"], *rows], note)
