"""What the workers of one process share: a model, and parts given from Python."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from frugalfed.client.query.pool import Query
from frugalfed.core.errors import Refusal
from frugalfed.nn.blueprint import Blueprint, read_encoder, write_encoder
from frugalfed.nn.device import check_support, pick_device
from frugalfed.nn.model import Model
from frugalfed.nn.network import ModelFactory, Network
from frugalfed.protocol.messages import RunSpec
from frugalfed.protocol.weights import Weights

SAME_VERSIONS = "Install the same versions of frugalfed and of the model's package on both"


@dataclass
class Parts:
    model: ModelFactory | None = None
    query: Query | None = None
    one_site: bool = False  # whether only the last site to work keeps its data loaded
    _unload: Callable[[], None] | None = None
    _built: tuple[RunSpec, Model] | None = None
    _encoder_loaded: bool = False

    def model_of(self, run: RunSpec) -> Model:
        """Its encoder has random weights until `has_encoder` is true."""
        if self._built is None or self._built[0] != run:
            self._built = run, Model.of(self._whole_network(run), frozen=bool(run.encoder))
            self._encoder_loaded = False
        model = self._built[1]
        if model.network.digest != run.digest:
            raise Refusal(
                f"Its model {run.settings.model.name} has other tensors than the server's. "
                f"{SAME_VERSIONS}."
            )
        return model

    def _whole_network(self, run: RunSpec) -> Network:
        settings = run.settings
        device = pick_device(settings.device)
        bf16 = settings.precision == "bf16"
        check_support(device, bf16, settings.compile)
        blueprint = Blueprint.of(settings, run.classes, run.form)
        return Network(
            blueprint,
            device,
            self.model,
            bf16=bf16,
            compiled=settings.compile,
            scoring_batch=settings.scoring_batch,
            # A lone trunk's features are cached under the names of its library's layers.
            blank=bool(run.encoder) and blueprint.has_two_trunks,
        )

    def make_room(self, unload: Callable[[], None]) -> None:
        """For a site that is about to load its data, and that `unload` makes let go of it."""
        if self.one_site:
            if self._unload is not None:
                self._unload()
            self._unload = unload

    def keep_encoder(self, run: RunSpec, models: Path, weights: Weights) -> None:
        """Load what the server has sent, and keep it in that folder for later runs and restarts."""
        model = self.model_of(run)
        encoder = model.encoder
        if not (
            encoder
            and encoder.layout.fits(weights)
            and model.network.blueprint.encoder_name(encoder.layout.split(weights)) == run.encoder
        ):
            raise Refusal(f"Its encoder is not the server's. {SAME_VERSIONS}, then resume the run.")
        tensors = encoder.layout.split(weights)
        encoder.load(tensors)
        self._encoder_loaded = True
        write_encoder(models, run.encoder, tensors)

    def has_encoder(self, run: RunSpec, models: Path) -> bool:
        """Load it if need be. A copy that is gone or damaged is one to ask for again."""
        model = self.model_of(run)
        if model.encoder is not None and not self._encoder_loaded:
            tensors = read_encoder(models, run.encoder, model.network.blueprint)
            if tensors is not None:
                model.encoder.load(tensors)
                self._encoder_loaded = True
        return self._encoder_loaded
