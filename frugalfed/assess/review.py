"""A site's own review of wrong answers and doubtful labels. It shows images, so it stays there."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import torch

from frugalfed.assess.cases import check_site
from frugalfed.assess.doubts import doubts
from frugalfed.client.page.review import HeatMap, Review
from frugalfed.client.site import cache, readers
from frugalfed.client.site.folder import SiteFolder
from frugalfed.client.site.real_site import images_of, snapshot
from frugalfed.client.store import images, labels, page_answers, sheets
from frugalfed.core.arrays import Floats, Integers, Mask
from frugalfed.core.errors import InputError
from frugalfed.data.frames import CaseFrames
from frugalfed.data.images import THUMBNAIL_SIDE, as_png
from frugalfed.nn.explain import heat_maps
from frugalfed.nn.predict import Predictor
from frugalfed.report.page import Block, Heading, Pictures, Table
from frugalfed.targets.answers import answers_of
from frugalfed.targets.labels import UNLABELLED, Findings, is_labelled


class SiteReview:
    """Each list has at most `most` cases, the worst first."""

    def __init__(self, model: Predictor, path: Path, most: int) -> None:
        self.site = SiteFolder(path)
        self._model = model
        check_site(self.site, model.saved.blueprint.form)
        taken = snapshot(self.site, model.classes)
        if not (labelled := is_labelled(taken["labels"])).any():
            raise InputError(f"{path} has no label to review yet. Label some cases first.")
        self._cases = images_of(self.site, taken, labelled, model.reader.inputs)
        ids = self._cases.ids
        self._position = {image: at for at, image in enumerate(ids)}
        self._labels = dict(zip(ids, self._texts(self._cases.labels), strict=True))
        with self.site.reading() as db:
            self._paths = {each.id: each.last_path for each in images.known(db)}
        scored = model.score_source(self._cases.source, self._cases.rows)
        held = taken["held_out"][labelled]

        wrong = self._wrong_answers(scored.raw, held)
        self._wrong = dict(wrong[:most])
        self.wrong_summary = f"The model is wrong for {len(wrong)} of {held.sum()} held-out cases."

        found = self._doubts(scored.features, np.flatnonzero(~held))
        self._looks_like = dict(found[:most])
        self.doubts_summary = f"{len(found)} of {(~held).sum()} labels for training look mistaken."

    def _texts(self, labels: Integers) -> list[str]:
        return self._model.network.target.names(torch.tensor(labels), self._model.classes)

    def _wrong_answers(self, raw: Floats, held: Mask) -> list[tuple[str, str]]:
        """Each case with its answer, the most confident first."""
        model = self._model
        answers = answers_of(raw, model.classes, model.decision, target=model.network.target)
        given = self._cases.labels
        sure = answers.confidence
        if given.ndim == 2:  # of the surest mistake, and not of the least sure finding
            mistaken = (answers.chosen != given) & (given != UNLABELLED)
            sure = (np.abs(answers.probabilities - given) * mistaken).max(axis=1)
        wrong = np.flatnonzero(held & ~answers.are_right(given))
        texts = self._texts(answers.chosen)
        worst_first = wrong[np.argsort(-sure[wrong])]
        return [(self._cases.ids[at], f"{texts[at]} ({sure[at]:.0%})") for at in worst_first]

    def _doubts(self, features: Floats, trained: Integers) -> list[tuple[str, str]]:
        """Each case with the label that it looks like, the most doubtful first."""
        given = self._cases.labels[trained]
        confirmed = self._confirmed()
        return [
            (image, self._texts(np.array([looks_like]))[0])
            for at, looks_like in doubts(features[trained], given, len(self._model.classes))
            if (image := self._cases.ids[trained[at]]) not in confirmed
        ]

    def _confirmed(self) -> set[str]:
        """The cases whose label was given in a review, or by two readers."""
        with self.site.reading() as db:
            readings = labels.readings(db).values()
            reviewed = page_answers.reviewed(db)
        named = self.site.config.label_named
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
        if any(len(self._frames(image).pixels) > 1 for image in self._looks_like):
            return Review(self._looks_like)  # the page lays a map over one picture
        try:
            self._heat_map(next(iter(self._looks_like)))
        except InputError:  # not every kind of network has one
            return Review(self._looks_like)
        return Review(self._looks_like, self._heat_map)

    def _frames(self, image: str) -> CaseFrames:
        return self._cases.source.case(self._cases.rows[self._position[image]])

    def _heat_map(self, image: str) -> HeatMap:
        name = self._looks_like[image]
        if self._model.saved.blueprint.form.findings:  # one of those in doubt
            given, likely = map(Findings.from_text, (self._labels[image], name))
            name = min(given.present ^ likely.present)
        (heat,) = heat_maps(self._model, self._frames(image), name)
        caption = f"Where the model sees {name}. The map covers {heat.covered:.0%} of its score."
        return HeatMap(heat.values, caption)

    def blocks(self) -> Iterator[Block]:
        note = "This page shows patients' images and file names. Keep it at the site."
        yield Heading("Where the model is wrong", f"{note} {self.wrong_summary}")
        note = "Correcting held-out labels only where the model differs would flatter its scores."
        yield from self._pictures("The most confident first", "The model says", self._wrong, note)
        yield Heading("Labels that look mistaken", self.doubts_summary)
        note = "Hard cases and rare classes come up here too, so have a person read them again."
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
        yield Heading("Agreement between annotators", "" if pairs else "No case has two readers.")
        if not pairs:
            return
        rows: list[list[object]] = [["Annotators", "Cases", "Same label", "Kappa"]]
        for pair in pairs:
            for finding, each in pair.tallies.items():
                who = " and ".join(pair.readers) + (f", on {finding}" if finding else "")
                kappa = "-" if each.kappa is None else f"{each.kappa:.2f}"
                rows.append([who, each.images, each.same, kappa])
        note = (
            "Kappa is 1 for full agreement, and 0 for what chance would give. Cases that were "
            "read again because they were doubtful make agreement look worse than it is."
        )
        yield Table("Agreement", rows, note)
