"""A private run's replies. Whatever the task says, each number in them is noised or constant."""

import hashlib
import math
from collections.abc import Callable
from pathlib import Path

import numpy as np
from pydantic import PositiveFloat
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from frugalfed.client.gate.policy import Policy
from frugalfed.client.interface import UNLABELLED, SiteImages
from frugalfed.client.local_run import LocalRun
from frugalfed.client.pick import Pick
from frugalfed.client.private.ledger import ROUNDING, CycleAccount, Ledger
from frugalfed.client.private.mechanism import (
    Contributions,
    Reals,
    Shares,
    clipped_sum,
    noised,
    uniform,
)
from frugalfed.client.private.patients import Patients, independent_picks, numbered
from frugalfed.client.summing import Part
from frugalfed.core.arrays import NamedArrays
from frugalfed.core.errors import Refusal
from frugalfed.core.files import write_bytes
from frugalfed.core.settings import NO_QUERY, Params, Share, validated
from frugalfed.protocol import messages, privacy, sums
from frugalfed.protocol.messages import Packet


class Work(Params):
    """The options of both objectives."""

    labelled: Share
    unlabelled: Share
    radius: PositiveFloat = 1


class PrivateRun:
    """`ledger` is a folder that outlasts runs. Releases are kept in `replies`, to be sent again."""

    def __init__(
        self, run: LocalRun, ledger: Path, replies: Path, policy: Callable[[], Policy]
    ) -> None:
        privacy.check_private(run.settings)
        self.run, self._ledger, self._replies, self._policy = run, ledger, replies, policy
        self._patients: tuple[str, Patients] | None = None

    def request(self, task: messages.Request) -> messages.Requested:
        """It tells only whether people have finished. The numbers are the run's own."""
        site, query = self.run.site, self.run.settings.query
        if query.name == NO_QUERY:
            raise Refusal("A run with query=none asked for labels.")
        if site.request_limit is not None:
            raise Refusal(
                "Its max_requests would let one patient take another's place in a request, which "
                "a private run forbids. Remove it from site.yaml, or use query=none."
            )
        budget = int(query.budget)
        if site.requested(task.cycle) is None:
            site.request(task.cycle, self._picks(task.cycle, budget), privacy.QUERY)
        owed = budget if site.progress(task.cycle)[1] else 0
        return messages.Requested(count=budget, owed=owed, labelled=1)

    def part(self, task: messages.SumTask, packet: Packet) -> Part:
        if isinstance(task, messages.Pin):
            return self._census(task)
        if isinstance(task, messages.Train) and not task.models:
            return self._train(task, packet.given())
        raise Refusal("A private run gets no scores and no models from a site.")

    def _picks(self, cycle: int, budget: int) -> list[Pick]:
        site = self.run.site
        images = site.candidates(cycle)
        pool = np.flatnonzero(images.labels == UNLABELLED)
        patient = numbered(images)[pool]
        ones = np.ones((len(pool), 1))
        rows = Contributions(ones, ones, patient, np.zeros(len(pool), bool))
        share = privacy.REQUEST_SHARE
        count = self._release(cycle, "request", "", lambda: rows, Shares(share, share)).item()
        # Nothing of a held-out patient leaves, so these need not be independent.
        held_out, for_scores = site.hold_out_candidates(), site.hold_out_part(budget) * (cycle == 1)
        to_score = [held_out[at] for at in uniform(len(held_out)).argsort()[:for_scores]]
        rate = (budget - for_scores) / max(count / math.sqrt(share), 1)
        chosen = pool[independent_picks(patient, rate)]
        picks = [Pick(images.ids[row], rank=rank) for rank, row in enumerate(chosen)]
        return sorted([*picks, *map(Pick, to_score)], key=lambda pick: pick.image)

    def _census(self, task: messages.Pin) -> Part:
        """It counts patients, and no hold-out: so the server asks for no scores."""
        images, share = self.run.site.pinned(task.cycle), privacy.CENSUS_SHARE
        rows = Patients.of(images).counts(len(self.run.spec.classes))
        total = self._release(task.cycle, "pin", "", lambda: rows, Shares(share, share), images)
        counts = np.rint(total[:, 0] / math.sqrt(share)).astype(np.int64)
        sizes = messages.Sizes(
            labelled=max(1, counts[:-1].sum()), unlabelled=max(0, counts[-1]), held_out=0
        )
        return Part(sizes, _among_zeros(task, "label_counts", counts[:-1]))

    def _train(self, task: messages.Train, given: NamedArrays) -> Part:
        work = validated(Work, task.options, "objective")
        self._check_given(task.objective, given)
        self.run.need_encoder()
        images = self.run.site.pinned(task.cycle)

        def rows() -> Contributions:
            centre, patients = given["centre"], self._with_features(images)
            with np.errstate(all="ignore"):
                patients = patients.folded(given["signs"], given["buckets"], len(centre))
                if task.objective == privacy.CENTRE:
                    return patients.offsets(centre, work.radius)
                return patients.gradients(centre, given["weights"], given["priors"])

        asked = _hash(repr((task.objective, work)), *(given[name] for name in sorted(given)))
        shares = Shares(work.labelled, work.unlabelled)
        total = self._release(task.cycle, f"round-{task.round}", asked, rows, shares, images)
        return Part(messages.Summed(), _among_zeros(task, "sum", total))

    def _check_given(self, objective: str, given: NamedArrays) -> None:
        """Ahead of the work, so that no error depends on who the patients are."""
        if objective not in (privacy.CENTRE, privacy.GRADIENT):
            raise Refusal("A private run asked for work that its guarantee does not cover.")
        features, classes = self.run.network.head.in_features, len(self.run.spec.classes)
        width = given["centre"].size if "centre" in given else 0
        shapes: dict[str, tuple[int, ...]] = {"centre": (width,)}
        shapes |= {"signs": (features,), "buckets": (features,)}
        if objective == privacy.GRADIENT:
            shapes |= {"weights": (classes, width), "priors": (classes,)}
        found = {name: (each.shape, each.dtype.str) for name, each in given.items()}
        types = {name: "<i8" if name == "buckets" else "<f8" for name in shapes}
        if found != {name: (shape, types[name]) for name, shape in shapes.items()} or not (
            0 <= given["buckets"].min() <= given["buckets"].max() < width <= features
        ):
            raise Refusal("A private run's task has the wrong arrays.")

    def _with_features(self, images: SiteImages) -> Patients:
        version = _digest(images)
        if self._patients is None or self._patients[0] != version:
            self._patients = (
                version,
                Patients.of(images, np.asarray(self.run.inputs(images).pixels)),
            )
        return self._patients[1]

    def _release(
        self,
        cycle: int,
        name: str,
        asked: str,
        rows: Callable[[], Contributions],
        shares: Shares,
        pinned: SiteImages | None = None,
    ) -> Reals:
        """The one way out for a value that rests on patients. A name is computed only once."""
        settings, file = self.run.settings, self._replies / f"noised-{cycle}-{name}.safetensors"
        if not 1 <= cycle <= settings.cycles:
            raise Refusal("A private run asked for a cycle that it has no budget for.")
        with Ledger.changing(self._ledger) as ledger:
            account = ledger.charge(self.run.spec, self._policy())
            spent = account.spent.setdefault(cycle, CycleAccount())
            if name in spent.releases:
                return _saved(file, spent.releases[name] == asked)
            if pinned is not None:
                # Or a patient could pay as one without a label, and again as one with.
                if spent.pinned not in (None, now := _digest(pinned)):
                    raise Refusal(
                        "Its images or labels have changed in the middle of a private cycle, as "
                        "by an erasure. Start a new run."
                    )
                spent.pinned = now
            spent.labelled += shares.labelled
            spent.unlabelled += shares.unlabelled
            if max(spent.labelled, spent.unlabelled) > 1 + ROUNDING:
                raise Refusal("The run asked for more than its privacy.epsilon covers.")
            total = noised(clipped_sum(rows(), shares), privacy.noise_of(settings))
            write_bytes(file, save({"sum": total}))
            spent.releases[name] = asked
        return total


def _saved(file: Path, is_same_task: bool) -> Reals:
    if not is_same_task:
        raise Refusal(
            "It has answered another task for this round of a private run, and never answers "
            "two. Restore the run as it was, or start a new one."
        )
    try:
        return load_file(file)["sum"]
    except (FileNotFoundError, SafetensorError):
        raise Refusal(
            "Its saved reply is gone, as after an erasure, and a new one would spend more than "
            "the run's privacy.epsilon. Start a new run."
        ) from None


def _among_zeros(task: messages.SumTask, name: str, values: np.typing.ArrayLike) -> NamedArrays:
    """Every other term, such as the loss, is withheld."""
    try:
        return sums.declared(task.terms, {**sums.zeros(task.terms), name: values})
    except sums.Unfit as problem:
        raise Refusal(f"Its reply does not fit what the method declared: {problem}.") from None


def _digest(images: SiteImages) -> str:
    return _hash("".join(images.ids), images.labels, numbered(images))


def _hash(text: str, *arrays: np.ndarray) -> str:
    return hashlib.sha256(b"".join([text.encode(), *(a.tobytes() for a in arrays)])).hexdigest()
