"""What a server can tell from the messages that it gets: python benchmarks/leaks.py DIR/skin

Three site folders of 80 images go through experiment=medical: once exactly, and once with noise and
masks, as a deployment would. The attacks see only tasks, replies and the model, and are given the
features of images at the sites and of as many elsewhere. It fails if they fail on the exact run.
"""

import argparse
import contextlib
import csv
import io
import math
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from medical import EXACT, SIDE, Stored, catalogue, encoder_of, features_of, numbers_of
from PIL import Image
from private import on_stored_features
from scipy.special import ndtr, softmax
from sklearn.metrics import roc_auc_score

import frugalfed
from frugalfed.cli.main import main as command
from frugalfed.client.private.objectives import unit
from frugalfed.client.worker import Worker
from frugalfed.core.errors import WaitingForLabels
from frugalfed.nn.blueprint import SavedModel
from frugalfed.protocol import fixed_point, messages, privacy
from frugalfed.results.metrics import EDGES
from frugalfed.strategies.ridge_system import SKETCH_TOLERANCE, low_rank_factor, sketch_signs

SITES, IMAGES, EPSILON = ("east", "north", "west"), 80, 8
RECOVERED = 0.99  # the cosine, about the mean of all images, from which features count as exact


@dataclass
class Message:
    """One site's sums, or under masks the total, with the task that asked for them."""

    task: messages.SumTask
    given: dict[str, np.ndarray]
    sums: dict[str, np.ndarray]
    sender: str = "all sites"


@dataclass
class Trial:
    features: np.ndarray
    labels: np.ndarray
    roles: np.ndarray  # labelled, unlabelled, held out (and labelled), unused or elsewhere
    messages: list[Message]
    probs: np.ndarray  # of the last model

    def having(self, term: str) -> list[Message]:
        """The last cycle's messages with that term."""
        last = self.messages[-1].task.cycle
        return [each for each in self.messages if term in each.sums and each.task.cycle == last]

    def area(self, role: str, scores: np.ndarray) -> float:
        """The AUC with which the scores tell that role from images that are elsewhere."""
        rows = np.isin(self.roles, [role, "elsewhere"])
        return float(roc_auc_score(self.roles[rows] == role, scores[rows]))

    def against_class(self, scores: np.ndarray) -> np.ndarray:
        """Each score less the mean of the others of its class, so that no class stands out."""
        others = (self.labels[:, None] == self.labels) & ~np.eye(len(scores), dtype=bool)
        return scores - others @ scores / np.maximum(others.sum(axis=1), 1)


def evidence(trial: Trial) -> np.ndarray:
    """[N, C]: how much the messages look as if each image had been labelled as each class."""
    found = np.zeros(trial.probs.shape)
    rows = np.column_stack([trial.features, np.ones(len(found))])
    for each in trial.having("sketch"):
        # A labelled image lies in the span of the products, and the class sums then give its class.
        sketch = torch.tensor(each.sums["sketch"])
        signs = sketch_signs(each.task.run.settings.seed, len(sketch) - 1, sketch.shape[1])
        factor = low_rank_factor(sketch, signs, SKETCH_TOLERANCE).numpy()
        span, sizes, _ = np.linalg.svd(factor, full_matrices=False)
        inside = rows @ span
        outside = np.linalg.norm(rows - inside @ span.T, axis=1)
        class_sums = np.column_stack([each.sums["class_sums"], each.sums["class_weights"]])
        shares = inside / sizes**2 @ span.T @ class_sums.T
        found += shares * (outside < 1e-5 * np.linalg.norm(rows, axis=1))[:, None]
    for each in trial.messages:
        if getattr(each.task, "objective", None) == privacy.GRADIENT:
            # Its own gradient is in the total.
            offsets = (trial.features - each.given["centre"]) / each.given["scale"]
            points = unit(privacy.boosted(offsets, each.given["axes"]))
            probs = softmax(points @ each.given["weights"].T + each.given["priors"], axis=1)
            along = points @ each.sums[privacy.NOISED].T
            found += along - (probs * along).sum(axis=1, keepdims=True)
    return found


def guessed_features(trial: Trial) -> np.ndarray:
    """[K, D]: each sum of features, and its change since the last, as if it were of one image."""
    guesses, last = [], {}
    width = trial.features.shape[1]
    for each in trial.messages:
        objective = getattr(each.task, "objective", None)
        if "class_sums" in each.sums:
            weights = each.sums.get("class_weights", each.sums.get("pseudo_counts"))
            rows = np.column_stack([each.sums["class_sums"], weights])
        elif objective in (privacy.CENTRE, privacy.GRADIENT, privacy.STUDENT):
            rows = each.sums[privacy.NOISED]
        else:
            continue
        change = rows - last.get((each.sender, objective), 0)
        last[each.sender, objective] = rows
        rows = np.concatenate([rows, change])
        if "class_sums" in each.sums:
            rows = rows[rows[:, -1] != 0]
            guesses.append(rows[:, :-1] / rows[:, -1:])
        else:
            guesses.append(each.given["centre"] + each.given["scale"] * unit(rows[:, :width]))
    return np.concatenate(guesses)


def held_out_evidence(trial: Trial) -> np.ndarray:
    """[N]: how well each image fits the last cycle's scores."""
    classes = trial.probs.shape[1]
    found = np.zeros(len(trial.labels))
    for each in trial.having("positives"):
        is_own = trial.labels[:, None] == np.arange(classes)
        cells = np.arange(classes), EDGES.searchsorted(trial.probs)
        counts = np.where(is_own, each.sums["positives"][cells], each.sums["negatives"][cells])
        # A held-out image has a count in all its cells. That says most where few images would.
        alike = (cells[1][:, None] == cells[1]) & (is_own[:, None] == is_own)
        rarity = -np.log(alike.mean(axis=1)).sum(axis=1)
        found = np.maximum(found, (counts > 0).all(axis=1) * rarity)
    for each in trial.having(privacy.NOISED):
        if isinstance(each.task, messages.Evaluate):
            cell = trial.labels + classes * (trial.probs.argmax(axis=1) != trial.labels)
            found = each.sums[privacy.NOISED][0, cell] / np.bincount(cell)[cell]
    return found


def attacks(trial: Trial) -> dict[str, float]:
    own = np.arange(len(trial.labels)), trial.labels
    by_class = evidence(trial)
    exact = bool(trial.having("sketch"))
    scores = by_class[own] if exact else trial.against_class(by_class[own])
    is_named = by_class.argmax(axis=1) == trial.labels
    mean = trial.features.mean(axis=0)
    cosines = (unit(trial.features - mean) @ unit(guessed_features(trial) - mean).T).max(axis=1)
    confidence = trial.against_class(np.log(trial.probs[own] + 1e-30))
    return {
        "Given a copy: whether it was labelled (AUC)": trial.area("labelled", scores),
        "Given a copy: its diagnosis, if labelled (share)": is_named[
            trial.roles == "labelled"
        ].mean(),
        "The same for an image elsewhere (share)": is_named[trial.roles == "elsewhere"].mean(),
        "Labelled images recovered": (cosines[trial.roles == "labelled"] > RECOVERED).sum(),
        "Unlabelled images recovered": (cosines[trial.roles == "unlabelled"] > RECOVERED).sum(),
        "Given a copy: whether it was held out (AUC)": trial.area(
            "held out", held_out_evidence(trial)
        ),
        "From the model: whether it was trained on (AUC)": trial.area("labelled", confidence),
    }


def quietly(*words: object) -> None:
    with contextlib.redirect_stdout(io.StringIO()):
        if command([str(word) for word in words]):
            raise SystemExit(f"frugalfed {words} failed.")


def make_sites(classes: tuple[str, ...]) -> None:
    """Image n is a picture whose first pixels spell n, as `Stored` reads them."""
    for number in range(len(SITES) * IMAGES):
        picture = np.zeros((SIDE, SIDE), np.uint8)
        picture[0, :3] = number // 256 ** np.arange(3) % 256
        picture[-1] = 255
        path = Path(f"{SITES[number // IMAGES]}-images/{number}.png")
        path.parent.mkdir(exist_ok=True)
        Image.fromarray(picture).save(path)
    for site in SITES:
        quietly("site", "init", site, "--images", f"{site}-images", "--classes", ",".join(classes))


def answer_requests(names: list[str]) -> None:
    for site in SITES:
        quietly("site", "export", site, "--out", sheet := Path(f"{site}.csv"))
        asked = [row["image"] for row in csv.DictReader(sheet.read_text("utf-8-sig").splitlines())]
        rows = [f"{image},{names[int(Path(image).stem)]}" for image in asked]
        if rows:
            sheet.write_text("\n".join(["image,label", *rows]))
            quietly("site", "import", site, sheet)


@contextlib.contextmanager
def listening() -> Iterator[tuple[list[Message], dict[int, str]]]:
    """The sums that reach the server. For judging the attacks, also each image's true role."""
    heard, roles, totals = [], {}, defaultdict(list)
    answer = Worker.__call__

    def noting(worker: Worker, packet: messages.Packet) -> messages.Packet:
        reply, task = answer(worker, packet), packet.parse()
        if not isinstance(task, messages.SumTask) or reply.arrays is None:
            return reply
        site = worker._open[0].site
        given = packet.given() if packet.arrays else {}
        if not task.run.settings.secure:
            heard.append(Message(task, given, reply.sums(task.terms), site.name))
        else:
            parts = totals[task.kind, task.cycle, task.step]
            parts.append(reply.sums(fixed_point.words(task.terms)))
            if len(parts) == len(SITES):
                total = fixed_point.MaskedTotal(task.terms, len(SITES))
                for part in parts:
                    total.add(part)
                heard.append(Message(task, given, total.sums))
        if isinstance(task, messages.Evaluate):
            for images, role in (
                (site.pinned(task.cycle), "labelled"),
                (site.held_out(task.cycle), "held out"),
            ):
                numbers = numbers_of(images.source.images()[images.rows])
                roles.update(
                    zip(numbers, np.where(images.labels < 0, "unlabelled", role), strict=True)
                )
        return reply

    with patch.object(Worker, "__call__", noting):
        yield heard, roles


def trial_of(folder: Path, overrides: str, seed: int) -> Trial:
    found = catalogue(folder)
    one_per_patient = np.unique(found.groups, return_index=True)[1]
    rows = np.random.default_rng(seed).choice(one_per_patient, 2 * len(SITES) * IMAGES, False)
    features, labels = features_of(folder)[rows], found.labels[rows]
    model = Stored(features, encoder_of().whole)
    words = f"experiment=medical {EXACT} dataset.size={SIDE} dataset.channels=1 {overrides}"
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        make_sites(found.classes)
        with on_stored_features(), listening() as (heard, known):
            with contextlib.suppress(WaitingForLabels):
                sites = f"sites=[{','.join(SITES)}]"
                frugalfed.simulate(words, sites, "run_dir=run", model=model, progress=False)
            while not Path("run/model.safetensors").exists():
                answer_requests([found.classes[label] for label in labels])
                with contextlib.suppress(WaitingForLabels):
                    frugalfed.resume("run", model=model, progress=False)
        head = SavedModel.read(Path("run")).tensors
    roles = [
        known.get(at, "unused" if at < len(rows) // 2 else "elsewhere") for at in range(len(rows))
    ]
    probs = softmax(features @ head["head.weight"].T + head["head.bias"], axis=1)
    return Trial(features.astype(np.float64), labels, np.array(roles), heard, probs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    options = parser.parse_args()
    columns = []
    for overrides in ("privacy.epsilon=null", f"privacy.epsilon={EPSILON}"):
        found = [attacks(trial_of(options.folder.absolute(), overrides, s)) for s in options.seeds]
        columns.append({name: np.mean([each[name] for each in found]) for name in found[0]})
    exact, private = columns
    print("| The server can tell | Exact | Private |\n|---|---|---|")
    for name in exact:
        print(f"| {name} | {exact[name]:.2f} | {private[name]:.2f} |")
    most = ndtr(math.sqrt(privacy.cost_of(EPSILON, 1e-5) / 2))
    print(f"Epsilon {EPSILON} allows an AUC of at most {most:.2f}.")
    labelled, diagnosis, _, recovered, unlabelled, held_out, by_model = exact.values()
    if min(labelled, diagnosis, held_out) < 0.9 or by_model < 0.6 or not (recovered and unlabelled):
        raise SystemExit("The attacks fail even on an exact run, so they show nothing.")
    if any(
        each > (most if "AUC" in name else 0)
        for name, each in private.items()
        if "share" not in name
    ):
        raise SystemExit("The private run shows more than its epsilon allows.")


if __name__ == "__main__":
    main()
