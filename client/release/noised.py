"""A private run at a site. Whatever a task says, each number in its reply is noised or constant."""

import time

import numpy as np

from frugalfed.client.interface import SiteImages
from frugalfed.client.local_run import LocalRun
from frugalfed.client.private import objectives, requests, spending
from frugalfed.client.private.budget import Budget, Sum
from frugalfed.client.private.noise import uniform
from frugalfed.client.private.patients import Patients
from frugalfed.client.private.sample import SecretSample
from frugalfed.client.release.exact import Outlet, Release
from frugalfed.client.release.masked import Masked
from frugalfed.client.summing import Part, probabilities
from frugalfed.core.errors import Refusal
from frugalfed.core.settings import NO_QUERY
from frugalfed.protocol import masks, messages, privacy, sums
from frugalfed.protocol.messages import Packet
from frugalfed.protocol.sums import Term

ANY_SIZES = messages.Sizes(labelled=1, unlabelled=1, held_out=0)
SECONDS_PER_LABEL = 1, 4  # the range for which an empty request seems to keep a quick expert busy


class Noised(Release):
    shares_noise = False

    def __init__(self, run: LocalRun, outlet: Outlet) -> None:
        super().__init__(run, outlet)
        self._budgets: dict[int, Budget] = {}
        self._pinned: tuple[tuple[int, int], Patients] | None = None
        self._sample = run.sample = SecretSample(run.settings, run.store)

    def problems(self) -> int:
        return 0

    def request(self, task: messages.Request, packet: Packet) -> messages.Requested:
        """It tells only whether people have finished. The numbers are the run's own."""
        self._check(task.cycle)
        site = self.run.site
        query = self.run.settings.query
        if query.name == NO_QUERY:
            raise Refusal("A run with query=none asked for labels.")
        if site.request_limit is not None:
            raise Refusal(
                "Its max_requests would let one patient take another's place in a request, which "
                "a private run forbids. Remove it from site.yaml, or use query=none."
            )
        if site.requested(task.cycle) is None:
            cases = self._sampled(site.candidates(task.cycle), task.cycle)
            chosen = requests.choose(self.run, cases, self._budget(task.cycle), task.cycle, packet)
            site.request(task.cycle, *chosen)
        self.run.await_labels(task.cycle)
        is_labelling = site.progress(task.cycle)[1] > 0 or self._seems_to_label(task.cycle)
        budget = int(query.budget)
        return messages.Requested(count=budget, owed=budget * is_labelling, labelled=1)

    def part(self, task: messages.SumTask, packet: Packet) -> Part:
        """Every term but one is zeros."""
        self._check(task.cycle)
        wanted = self._wanted(task, packet)
        if task.terms.get(privacy.NOISED) != Term(shape=wanted.shape):
            raise Refusal("A private run's task has the wrong terms.")
        # The gate has confirmed the roster, and no masked reply leaves without its masks.
        shared = self.shares_noise and not self.outlet.policy().whole_noise
        noise = privacy.site_noise(self.run.settings, len(self.run.spec.roster), shared)
        # New masks get new noise: if one share served two totals, it would cancel between them.
        asked = packet.kind, masks.context(task, packet).hex()
        total = self._budget(task.cycle).release(wanted, noise, asked)
        header = ANY_SIZES if isinstance(task, messages.Pin) else messages.Summed()
        return Part(header, sums.zeros(task.terms) | {privacy.NOISED: total})

    def finish(self) -> None:
        super().finish()
        spending.close(self.outlet.replies.parent)
        self._pinned = None

    def _check(self, cycle: int) -> None:
        privacy.check_private(self.run.settings)
        if not 1 <= cycle <= self.run.settings.cycles:
            raise Refusal("A private run asked for a cycle that it has no budget for.")

    def _budget(self, cycle: int) -> Budget:
        period = privacy.Period.of(self.run.settings, cycle).number
        if period not in self._budgets:
            outlet = self.outlet
            self._budgets[period] = Budget(
                self.run.spec, period, outlet.keys.parent, outlet.replies.parent, outlet.policy
            )
        return self._budgets[period]

    def _wanted(self, task: messages.SumTask, packet: Packet) -> Sum:
        run = self.run
        classes = len(run.spec.classes)
        period = privacy.Period.of(run.settings, task.cycle)
        match task:
            case messages.Count():
                cases = run.site.candidates(task.cycle)
                return Patients(cases, classes).head_count(privacy.COUNT_SHARE)
            case messages.Pin():
                cases = self._sampled(run.site.pinned(task.cycle), task.cycle)
                return Patients(cases, classes).census(privacy.census_share(period))
            case messages.Train() if not task.models:
                width = run.network.head.in_features
                work = objectives.Work.of(task, packet.given(), classes, width)
                return work.over(self._with_features(task.cycle))
            case messages.Evaluate():
                network = run.loaded(packet)
                held = run.inputs(run.site.held_out(task.cycle))
                share = privacy.scoring_share(period)
                return Patients(held, classes).score(probabilities(network, held), share)
        raise Refusal("A private run gets no models from a site.")

    def _sampled(self, cases: SiteImages, cycle: int) -> SiteImages:
        self._sample.count(cases, cycle, self._budget(cycle))
        return self.run.sampled(cases, cycle)

    def _with_features(self, cycle: int) -> Patients:
        """They stay in memory from round to round."""
        version = cycle, self.run.site.revision(cycle)
        if self._pinned is None or self._pinned[0] != version:
            self._pinned = None  # a large site has no room for two cycles' features
            inputs = self.run.inputs(self._sampled(self.run.site.pinned(cycle), cycle))
            self._pinned = version, Patients(inputs, len(self.run.spec.classes))
        return self._pinned[1]

    def _seems_to_label(self, cycle: int) -> bool:
        """To be done at once would tell another machine that the request came out empty."""
        if not (self.outlet.remote and self.run.site.is_real) or self.run.site.requested(cycle):
            return False
        seconds = self.run.settings.query.budget * np.interp(uniform(1), (0, 1), SECONDS_PER_LABEL)
        until = self.run.store.settled(f"labelling-{cycle}", str(time.time() + seconds.item()))
        return time.time() < float(until)


class NoisedAndMasked(Masked, Noised):
    """The noise is added first, and then the masks, under which the sites can share it."""

    shares_noise = True
