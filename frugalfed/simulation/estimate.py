"""A simulation's training steps, and their time from a few steps on this machine."""

import math
import time
from functools import cache
from typing import NamedTuple

import numpy as np
import torch

from frugalfed.client.interface import SiteInputs
from frugalfed.client.training.local_round import LocalRound, SiteData
from frugalfed.client.training.trainer import Trainer, cross_entropy, cut_into_batches
from frugalfed.core.errors import InputError
from frugalfed.core.registry import OBJECTIVES, STRATEGIES
from frugalfed.core.settings import NO_QUERY, Settings
from frugalfed.data.dataset import load_dataset
from frugalfed.nn.adapter import input_width
from frugalfed.nn.blueprint import Blueprint
from frugalfed.nn.device import pick_device, using_threads
from frugalfed.nn.gpu import working_on
from frugalfed.nn.image_set import ImageSet
from frugalfed.nn.model import Model
from frugalfed.nn.network import Network
from frugalfed.nn.precision import computing_in, pick_precision
from frugalfed.protocol.census import Census
from frugalfed.protocol.sums import Total, declared
from frugalfed.simulation.local_engine import worker_count
from frugalfed.simulation.shares import Shares
from frugalfed.strategies.frugal import FrugalOptions
from frugalfed.strategies.method import Method, Setup
from frugalfed.strategies.ridge_fit import RidgeOptions
from frugalfed.strategies.semi_supervised import BatchOptions
from frugalfed.targets.labels import class_counts, only_where

TIMED_STEPS, TIMED_BATCHES = 5, 2
SCORING_COST = 0.3  # of labelling an image, as a share of training on it


class Cost(NamedTuple):
    steps: int
    seconds: float
    feature_seconds: float  # of a frozen model, if none are in the cache


def estimate(settings: Settings) -> Cost:
    if settings.sites:
        raise InputError("A dry run needs a data set. Leave out sites=[...].")
    dataset, device = load_dataset(settings.dataset, settings.seed), pick_device(settings.device)
    shares, bf16 = Shares.deal(dataset, settings), settings.precision == "bf16"
    blueprint = Blueprint.of(settings, shares.classes, shares.form)
    network = Network(blueprint, device, bf16=bf16, scoring_batch=settings.scoring_batch)
    workers = 1 if device.type == "cuda" else worker_count(settings, settings.site_count)
    with using_threads(settings.threads), working_on(device):
        features = 0.0
        if settings.model.frozen:
            most = settings.cycles * (settings.query.pool or len(shares.site_of))
            cases = np.bincount(shares.site_of + 1)[1:].clip(max=most).sum()
            frames = cases * len(shares.frames.pixels) / len(shares.frames)
            images = frames / workers + len(dataset.test.images)
            features = images * _seconds_per_feature(settings, shares, network)
            network = Model.of(network, frozen=True).network
        return Cost(*_training(settings, shares, network, workers), features)


def _training(
    settings: Settings, shares: Shares, network: Network, workers: int
) -> tuple[int, float]:
    """Steps and seconds."""
    method, train = STRATEGIES.find(settings.strategy.name), settings.train
    options, sizes = method.options_from(settings), np.bincount(shares.site_of + 1)[1:]
    labels = np.bincount(shares.site_of[shares.known], minlength=len(sizes))
    steps, images, seconds = 0.0, 0.0, 0.0
    ratio = options.unlabelled_ratio if isinstance(options, BatchOptions) else 1

    @cache
    def batches(*counts: int, size: int = train.batch_size) -> int:
        return sum(
            len(cut_into_batches(torch.arange(n), size, train.equal_batches)) for n in counts
        )

    for cycle in range(settings.cycles):
        if settings.query.name != NO_QUERY:
            asked = np.array([settings.query.labels_for(size) for size in sizes])
            labels = np.minimum(sizes, labels + asked * ((cycle > 0) | (labels == 0)))
        pool = (sizes - labels) * method.uses_unlabelled
        if isinstance(options, RidgeOptions):  # it takes no steps
            ridge, turns = method(Setup(settings, network)), math.ceil(len(sizes) / workers)
            seconds += _seconds_of_ridge(ridge, math.ceil(labels.mean()), int(pool.mean()), turns)
            continue
        warmup_epochs = options.epochs_in_warmup(np.count_nonzero(labels), train.epochs)
        for round_ in range(1, options.warmup_rounds + settings.rounds + 1):
            warming_up = round_ <= options.warmup_rounds
            epochs = warmup_epochs if warming_up else train.epochs
            if isinstance(options, FrugalOptions):
                uses_pools = options.uses_pools(round_, options.warmup_rounds + settings.rounds)
                held = list(zip(labels.tolist(), pool.tolist(), strict=True))
                own, others = np.transpose(
                    options.draws(held, epochs, train.batch_size, uses_pools)
                )
                taken = int(np.ceil((own + others) / train.batch_size).sum())
            else:
                own, others = epochs * labels, pool * (not warming_up)
                taken = epochs * batches(*labels.tolist())
                taken += batches(*others.tolist(), size=ratio * train.batch_size)
            work = own + others * (1 + SCORING_COST)
            able = max(1, int(np.count_nonzero(work)))
            share = settings.sites_per_round(able) / able  # on average, where sites are drawn
            steps += share * taken
            images += share * max(work[at::workers].sum() for at in range(workers))
    return round(steps), seconds or images * _seconds_per_image(settings, shares, network)


def _seconds_per_image(settings: Settings, shares: Shares, network: Network) -> float:
    device, count = network.device, settings.train.batch_size
    images = ImageSet.on(device, shares.frames.pixels, np.arange(count) % len(shares.frames.pixels))
    if settings.model.frozen:
        images = ImageSet.on(device, np.zeros((count, network.head.in_features), np.float32))
    labels = torch.zeros(count, *shares.labels.shape[1:], dtype=torch.long, device=device)
    loss = cross_entropy(network, images, labels)
    trainer, times = Trainer(network, settings.train, lambda _: 0), []
    for _ in range(TIMED_STEPS):
        started = time.perf_counter()
        trainer.epoch(count, loss, np.random.default_rng(0))
        trainer.loss_sum.item()  # waits for a GPU
        times.append(time.perf_counter() - started)
    return float(np.median(times)) / count


def _seconds_of_ridge(method: Method, labels: int, pool: int, turns: float) -> float:
    """A cycle, from a few rounds on made-up features. A worker serves `turns` such sites."""
    network, rng = method.network, np.random.default_rng(0)
    features = rng.standard_normal((labels + pool, input_width(network.head)), np.float32)
    rows = np.arange(len(features))
    classes = len(method.classes)
    truth = rows % classes
    if network.blueprint.form.findings:
        truth = np.eye(classes, dtype=np.int64)[truth]
    given = only_where(rows < labels, truth)
    inputs = SiteInputs(ids=[], labels=given, values=features, rows=rows)
    data = SiteData.on(network.device, inputs)
    census = Census.of((class_counts(given, classes).tolist(), pool))
    weights, seconds = network.weights(), []
    for round_ in range(1, min(method.rounds, method.options.warmup_rounds + 2) + 1):
        plan, started = method.plan(round_, census), time.perf_counter()
        local = LocalRound(network, weights, data, method.settings, 1, 1, rng, {}, plan.given)
        total = Total(plan.terms)
        total.add(
            declared(plan.terms, OBJECTIVES.build(plan.objective, plan.options)(local).arrays)
        )
        at_site = time.perf_counter() - started
        weights, _ = method.update(round_, weights, total.sums)
        seconds.append(time.perf_counter() - started + (turns - 1) * at_site)
    return sum(seconds) + (method.rounds - len(seconds)) * seconds[-1]


def _seconds_per_feature(settings: Settings, shares: Shares, whole: Network) -> float:
    rows = np.arange(whole.scoring_batch) % len(shares.frames.pixels)
    images, times = ImageSet.on(whole.device, shares.frames.pixels, rows), []
    precision = pick_precision(settings.model.feature_precision, whole.device)
    with computing_in(precision, whole.module, whole.device):
        for _ in range(TIMED_BATCHES):
            started = time.perf_counter()
            whole.score(images).probs.cpu()  # waits for a GPU
            times.append(time.perf_counter() - started)
    return min(times) / len(rows)
