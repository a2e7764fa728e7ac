"""A simulation's training steps, and their time from a few steps on this machine."""

import time

import numpy as np
import torch

from frugalfed.client.training.trainer import Trainer, cross_entropy, cut_into_batches
from frugalfed.core.blueprint import Blueprint
from frugalfed.core.dataset import load_dataset
from frugalfed.core.device import pick_device, using_threads
from frugalfed.core.errors import InputError
from frugalfed.core.image_set import ImageSet
from frugalfed.core.network import Network
from frugalfed.core.registry import STRATEGIES
from frugalfed.core.settings import NO_QUERY, Settings
from frugalfed.simulation.local_engine import worker_count
from frugalfed.simulation.shares import Shares

TIMED_STEPS = 5
SCORING_COST = 0.3  # of labelling an image, as a share of training on it


def estimate(settings: Settings) -> tuple[int, float]:
    """Steps and seconds."""
    if settings.sites:
        raise InputError("A dry run needs a data set. Leave out sites=[...].")
    shares = Shares.deal(load_dataset(settings.dataset, settings.seed), settings)
    method, train = STRATEGIES.find(settings.strategy.name), settings.train
    options, sizes = method.options_from(settings), np.bincount(shares.site_of + 1)[1:]
    labels = np.bincount(shares.site_of[shares.known], minlength=len(sizes))
    on_gpu = pick_device(settings.device).type == "cuda"
    workers = 1 if on_gpu else worker_count(settings, len(sizes))
    steps, images = 0, 0.0
    for cycle in range(settings.cycles):
        if settings.query.name != NO_QUERY:
            asked = np.array([settings.query.labels_for(size) for size in sizes])
            labels = np.minimum(sizes, labels + asked * ((cycle > 0) | (labels == 0)))
        pool = (sizes - labels) * method.uses_unlabelled
        warmup_epochs = options.epochs_in_warmup(np.count_nonzero(labels), train.epochs)
        phases = (options.warmup_rounds, warmup_epochs, 0), (settings.rounds, train.epochs, 1)
        for rounds, epochs, passes in phases:
            for counts, times in ((labels, epochs), (pool, passes)):
                for order in map(torch.arange, counts.tolist()):
                    batches = cut_into_batches(order, train.batch_size, train.equal_batches)
                    steps += rounds * times * len(batches)
            work = epochs * labels + passes * pool * (1 + SCORING_COST)
            images += rounds * max(work[at::workers].sum() for at in range(workers))
    return steps, images * _seconds_per_image(settings, shares)


def _seconds_per_image(settings: Settings, shares: Shares) -> float:
    device, count = pick_device(settings.device), settings.train.batch_size
    blueprint = Blueprint.of(settings, shares.classes)
    network = Network(blueprint, device, bf16=settings.precision == "bf16")
    images = ImageSet.on(device, shares.images, np.arange(count) % len(shares.images))
    loss = cross_entropy(network, images, torch.zeros(count, dtype=torch.long, device=device))
    trainer, times = Trainer(network, settings.train, lambda _: 0), []
    with using_threads(settings.threads):
        for _ in range(TIMED_STEPS):
            started = time.perf_counter()
            trainer.epoch(count, loss, np.random.default_rng(0))
            trainer.loss_sum.item()  # waits for a GPU
            times.append(time.perf_counter() - started)
    return float(np.median(times)) / count
