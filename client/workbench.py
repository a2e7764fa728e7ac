"""What the workers of one process share: a network, and parts given from Python."""

from dataclasses import dataclass

from frugalfed.client.backbone import Backbone
from frugalfed.client.query.pool import Query
from frugalfed.core.errors import Refusal
from frugalfed.nn.blueprint import Blueprint
from frugalfed.nn.device import check_support, pick_device
from frugalfed.nn.frozen import Frozen
from frugalfed.nn.network import ModelFactory, Network
from frugalfed.protocol.messages import Run


@dataclass
class Workbench:
    model: ModelFactory | None = None
    query: Query | None = None
    _built: tuple[Run, Network, Backbone | None] | None = None

    def network(self, run: Run) -> Network:
        return self._parts(run)[0]

    def backbone(self, run: Run) -> Backbone | None:
        """None unless the run's model is frozen."""
        return self._parts(run)[1] if run.backbone else None

    def _parts(self, run: Run) -> tuple[Network, Backbone | None]:
        if self._built is None or self._built[0] != run:
            blueprint = Blueprint.of(run.settings, run.classes)
            device = pick_device(run.settings.device)
            bf16, compiled = run.settings.precision == "bf16", run.settings.compile
            check_support(device, bf16, compiled)
            network = Network(blueprint, device, self.model, bf16=bf16, compiled=compiled)
            backbone = Backbone(Frozen(network), run.backbone) if run.backbone else None
            self._built = run, backbone.network if backbone else network, backbone
        if self._built[1].digest != run.digest:
            raise Refusal(
                f"Its model {run.settings.model.name} has other tensors than the server's. "
                "Install the same versions of frugalfed and of the model's package on both."
            )
        return self._built[1:]
