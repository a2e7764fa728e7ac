"""A run on this machine, from its checks to its last round."""

import importlib.util
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from flwr.serverapp import Grid

from frugalfed.aggregate.choice import aggregator_for
from frugalfed.client.query.pool import Query, query_for
from frugalfed.client.site.check import check
from frugalfed.client.site.folder import SiteFolder
from frugalfed.client.site.overlap import leave_out_shared
from frugalfed.core.errors import InputError
from frugalfed.core.files import write_json
from frugalfed.core.registry import QUERIES
from frugalfed.core.settings import ALL_SITES, NO_QUERY, Settings
from frugalfed.data.cases import Form
from frugalfed.data.dataset import Dataset, Split, load_dataset
from frugalfed.nn.build import build_model
from frugalfed.nn.device import check_support, pick_device
from frugalfed.nn.network import ModelFactory
from frugalfed.protocol.messages import RunSpec
from frugalfed.results.run_folder import RunFolder
from frugalfed.rounds.federation import Federation
from frugalfed.server.agreement import Agreement, agreed
from frugalfed.server.connect import meet
from frugalfed.server.loop import Loop
from frugalfed.server.record import recorded
from frugalfed.simulation.local_engine import local_grid
from frugalfed.simulation.ray_engine import ray_grid
from frugalfed.simulation.shares import Shares
from frugalfed.simulation.sites import SimulatedSites, shares_folder
from frugalfed.strategies.method import check_serves, rounds_per_cycle


@dataclass(frozen=True)
class Custom:
    """Parts given from Python in place of installed ones."""

    model: ModelFactory | None = None
    dataset: Dataset | None = None
    query: Query | None = None


NO_CUSTOM = Custom()
MOST_SITES_IN_MEMORY = 50  # above this, state such as momentum lives on disk between rounds


class Simulation:
    def __init__(
        self, settings: Settings, custom: Custom = NO_CUSTOM, kept: Path | None = None
    ) -> None:
        """Check all that can be checked before a run folder is made.

        `kept` is the folder of models of a run that is resumed.
        """
        self._settings, self._custom = settings, custom
        _check_methods(settings, custom, is_new=kept is None)
        if settings.superlink is None:
            _check_machine(settings)
        device = pick_device(settings.device if settings.superlink is None else "cpu")
        self._shares: Shares | None = None
        self._test: Split | None = None
        if not settings.sites:
            dataset = load_dataset(settings.dataset, settings.seed, custom.dataset)
            _check_form(settings, custom, dataset.form)
            self._shares = Shares.deal(dataset, settings)
            self._model = build_model(
                settings, dataset.classes, custom.model, device, kept, dataset.form
            )
            classes = self._model.network.blueprint.classes
            self._test = dataset.test.relabelled(dataset.classes, classes)
        elif custom.dataset is not None or settings.dataset.path is not None:
            raise InputError(
                "Sites bring their own images. Leave out the data set, or sites=[...]."
            )
        elif settings.superlink is None:
            classes, form = _check_sites(settings)
            _check_form(settings, custom, form)
            self._model = build_model(settings, classes, custom.model, device, kept, form)

    def run(self, folder: RunFolder, grid: Grid | None = None) -> None:
        """Start or resume the run, on the engine that it names unless a grid is given."""
        settings = self._settings
        local = grid is None and settings.engine.name == "local"
        # Where sites never repeat a step, each step needs its checkpoint.
        repeats = aggregator_for(settings).repeats_steps
        in_memory = local and repeats and settings.site_count <= MOST_SITES_IN_MEMORY
        run_id = folder.scoring_id or folder.id
        with recorded(folder), self._sites(folder, grid, in_memory) as sites:
            self._model.keep_start(folder.models)
            if settings.sites:
                for warning in leave_out_shared([*map(Path, settings.sites)], run_id):
                    folder.append_log(f"Warning: {warning}")
            run = RunSpec(id=run_id, settings=settings.for_sites())
            transport, run, _ = meet(sites, run, settings.site_count, folder.append_log)
            folder.keep_roster(run.roster)
            federation = Federation.of(transport, run, self._model, folder.append_log)
            folder.update_summary(form=federation.run.form)
            Loop(federation, folder, self._test, in_memory).run()

    @contextmanager
    def _sites(self, folder: RunFolder, grid: Grid | None, in_memory: bool) -> Iterator[Grid]:
        settings, custom = self._settings, self._custom
        data = shares_folder(folder.path)
        try:
            if self._shares is not None:
                self._shares.save(data)
                aggregator = aggregator_for(settings)
                if aggregator.shows_each_site and aggregator.is_exact:
                    write_json(folder.path / "partition.json", self._shares.class_counts())
            if grid is not None:
                yield grid
                return
            sites = SimulatedSites(
                folder.path, not in_memory, settings.sites, custom.model, custom.query
            )
            engine = local_grid if settings.engine.name == "local" else ray_grid
            with engine(sites, settings.site_count, settings) as own:
                yield own
        finally:
            shutil.rmtree(data, ignore_errors=True)


def _check_methods(settings: Settings, custom: Custom, is_new: bool) -> None:
    aggregator_for(settings).check(None if settings.sites == (ALL_SITES,) else settings.site_count)
    if not rounds_per_cycle(settings):
        raise InputError("The run has no round to train. Set rounds=1 or more.")
    if settings.query.name != NO_QUERY:
        if custom.query is None:
            QUERIES.build(settings.query.name, settings.query.options)
    elif not (
        settings.sites or settings.partition.labelled_sites or settings.partition.labelled_share
    ):
        raise InputError(
            "No site has a label, and query=none asks for none. Add partition.labelled_sites=1 "
            "or partition.labelled_share=0.1, or use query=logo."
        )
    elif settings.cycles > 1 and is_new:  # a resumed run may have had labels imported since
        raise InputError("query=none has one cycle, since no labels are added. Set cycles=1.")


def _check_form(settings: Settings, custom: Custom, form: Form) -> None:
    check_serves(settings, form)
    if settings.query.name != NO_QUERY and custom.query is None:
        query_for(settings, form)


def _check_sites(settings: Settings) -> Agreement:
    """Read the site folders here, where a progress bar can be seen."""
    sites = {}
    labelled = 0
    for path in settings.sites:
        site = SiteFolder(Path(path))
        if site.config.name in sites:
            raise InputError(
                f"Two sites are named {site.config.name}. Rename one in its site.yaml."
            )
        sites[site.config.name] = Agreement(site.config.classes, site.config.form)
        found = check(site)
        labelled += found.labelled + found.weak
    if not labelled and settings.query.name == NO_QUERY:
        raise InputError(
            "No site has a label, and query=none asks for none. Import labels, or use query=logo."
        )
    return agreed(sites)


def _check_machine(settings: Settings) -> None:
    check_support(pick_device(settings.device), settings.precision == "bf16", settings.compile)
    if settings.engine.name != "ray":
        return
    if importlib.util.find_spec("ray") is None:
        raise InputError("engine=ray needs Ray. Run: pip install 'flwr[simulation]>=1.39,<1.40'")
    if settings.device.startswith("cuda") and not settings.engine.gpus_per_site:
        raise InputError(
            "Ray hides GPUs unless asked for them. Add engine.gpus_per_site=1, or 0.5."
        )
    wants_own_gpus = settings.engine.gpus_per_site and settings.engine.address is None
    if wants_own_gpus and pick_device("auto").type != "cuda":
        raise InputError("PyTorch finds no CUDA GPU here. Set engine.gpus_per_site=0.")
