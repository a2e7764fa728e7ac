"""LoGo against a loop over single images, and BADGE against scikit-activeml. One thread each."""

import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from harness import answer, measure, ratios, spread
from peer import DEVICE, Pictures, plain_model
from sklearn.cluster import KMeans
from threadpoolctl import threadpool_limits
from torch.utils.data import DataLoader

import frugalfed
from frugalfed.client.query import logo
from frugalfed.client.query.badge import k_means_seeds
from frugalfed.client.query.geometry import Embedding
from frugalfed.client.query.pool import Pool
from frugalfed.client.training.local_round import SiteData
from frugalfed.data.dataset import load_dataset
from frugalfed.nn.blueprint import Blueprint
from frugalfed.nn.device import pick_device
from frugalfed.nn.image_set import ImageSet
from frugalfed.nn.network import Network, Scores

IMAGES, BUDGET, CLASSES, FEATURES = 5000, 250, 100, 512
Selection = Callable[[], list[int]]


def logo_for(who: str) -> Selection:
    settings = frugalfed.configure(f"experiment=throughput dataset.train_images={IMAGES}")
    data, device = load_dataset(settings.dataset, 0), pick_device("auto")
    networks = [Network(Blueprint.of(settings, data.classes), device, seed=s) for s in (0, 1)]
    if who == "ours":
        images = ImageSet.on(device, data.train.images)
        pool = Pool(SiteData(images, torch.empty(0), images), networks[0], settings)
        return lambda: logo.select(pool, networks[1], BUDGET, np.random.default_rng(0))
    shared, local = (plain_model("cnn4").to(DEVICE).eval() for _ in networks)
    for plain, network in zip((shared, local), networks, strict=True):
        tensors = network.module.state_dict().values()
        plain.load_state_dict(dict(zip(plain.state_dict(), tensors, strict=True)))
    loader = DataLoader(Pictures(data.train, settings, train=False), batch_size=1)
    body, head = local[:-1], local[-1]

    @torch.no_grad()
    def one_at_a_time() -> list[int]:
        embeddings, doubts = [], []
        for image, _ in loader:
            features = body(image.to(DEVICE))
            embeddings.append((features[0] * (1 - head(features).softmax(1).max())).cpu().numpy())
        clusters = KMeans(BUDGET, n_init=1, random_state=0).fit_predict(np.array(embeddings))
        for image, _ in loader:
            doubts.append(torch.special.entr(shared(image.to(DEVICE)).softmax(1)).sum().item())
        return [int(np.where(clusters == each, doubts, -1).argmax()) for each in range(BUDGET)]

    return one_at_a_time


def badge_for(who: str) -> Selection:
    torch.manual_seed(0)
    scores = Scores(torch.randn(IMAGES, CLASSES).softmax(1), torch.randn(IMAGES, FEATURES).relu())
    if who == "ours":
        return lambda: k_means_seeds(Embedding.gradients(scores), BUDGET, np.random.default_rng(0))

    from skactiveml.base import SkactivemlClassifier
    from skactiveml.pool import Badge

    class Given(SkactivemlClassifier):
        def fit(self, X, y, sample_weight=None):
            return self

        def predict_proba(self, X):
            return scores.probs.numpy()

    model, unknown = Given(classes=range(CLASSES)), np.full(IMAGES, np.nan)
    query, features = Badge(random_state=0).query, scores.features.numpy()
    return lambda: list(query(features, unknown, model, fit_clf=False, batch_size=BUDGET))


def timed(select: Selection) -> list[float]:
    """Seconds, and the megabytes by which the process grew at its peak."""
    torch.set_num_threads(1)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = peak_bytes()
    with threadpool_limits(1):
        started = time.perf_counter()
        assert len(set(select())) == BUDGET
        seconds = time.perf_counter() - started
    return [seconds, (peak_bytes() - before) / 1e6]


def peak_bytes() -> int:
    return 1024 * int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])


def main(repeats: int) -> None:
    for name in ("logo", "badge"):
        pairs = [[measure(__file__, name, who) for who in ("ours", "peer")] for _ in range(repeats)]
        (mine, my_memory), (theirs, their_memory) = np.transpose(pairs, (1, 2, 0))
        print(f"{name}: {ratios(theirs, mine)} times as fast as its peer")
        print(f"  seconds: {spread(mine)}, peer {spread(theirs)}")
        print(f"  MB more at the peak: {spread(my_memory, 0)}, peer {spread(their_memory, 0)}")


if __name__ == "__main__":
    answer(timed({"logo": logo_for, "badge": badge_for}[sys.argv[1]](sys.argv[2])))
