import subprocess
import sys
from pathlib import Path

import pytest
from kit import TINY, network_for

import frugalfed
from frugalfed.client import relay
from frugalfed.core.settings import DatasetSettings, Settings
from frugalfed.protocol import averaging, messages
from frugalfed.protocol.census import census_terms
from frugalfed.protocol.messages import Packet
from frugalfed.simulation.sites import standalone_worker


class Site:
    """A deployed worker that is restarted before every task."""

    def __init__(self, *overrides, data=None):
        settings = frugalfed.configure(*TINY, *overrides)
        self.network, self.data = network_for(settings, classes=10), data
        self.run = messages.RunSpec(
            id="a" * 32, settings=settings, classes=tuple("0123456789"), digest=self.network.digest
        )

    def ask(self, kind, seed=0, **fields):
        arrays = messages.to_arrays(self.network.fresh(seed).weights())
        worker = standalone_worker(0, Path("state"), self.data)
        return worker(Packet.of(kind(run=self.run, **fields), arrays))

    def train(self, step, accepted=None, checkpointed=None, objective="supervised"):
        plan = {"objective": objective, "options": {}, "epochs": 1, "lr_scale": 1}
        plan["terms"] = averaging.terms(self.network.layout)
        versions = {"step": step, "accepted": accepted, "checkpointed": checkpointed}
        return self.ask(messages.Train, cycle=1, round=step, **plan, **versions)

    def change(self, *arguments, **versions):
        terms = averaging.terms(self.network.layout)
        return self.train(*arguments, **versions).sums(terms)["all.change"]

    def pin(self, cycle):
        reply = self.ask(messages.Pin, cycle=cycle, terms=census_terms(10))
        return reply.parse(), reply.sums(census_terms(10))["label_counts"].tolist()


@pytest.fixture
def site():
    return Site("partition.labelled_share=0.2")


def kept_versions():
    return sorted(int(path.stem) for path in Path("state").rglob("*.safetensors"))


def test_a_request_is_replayed_and_never_recomputed(site):
    site.ask(messages.Request, cycle=2)
    (saved,) = Path("state").rglob("request-2.json")
    first = saved.read_text()
    assert site.ask(messages.Request, cycle=2, seed=1).parse().count == 20
    assert saved.read_text() == first
    saved.unlink()
    site.ask(messages.Request, cycle=2, seed=1)
    assert saved.read_text() != first  # so another model would have chosen otherwise


def test_a_site_with_labels_skips_the_first_request(site):
    assert site.ask(messages.Request, cycle=1).parse().count == 0


def test_later_labels_stay_out_of_an_earlier_cycle(site):
    before = site.pin(1)
    site.ask(messages.Request, cycle=2)
    assert site.pin(1) == before
    assert site.pin(2)[0].unlabelled == before[0].unlabelled - 20


def test_a_repeated_round_starts_from_the_accepted_state(site):
    site.train(1)
    first, again = (site.change(2, accepted=1) for _ in range(2))
    assert (first == again).all()
    assert (first != site.change(2)).any()


def test_only_state_that_the_server_can_name_is_kept(site):
    for step in range(1, 6):
        site.train(step, accepted=step - 1 or None, checkpointed=2 if step > 2 else None)
    assert kept_versions() == [2, 4, 5]
    site.ask(messages.Finish)
    assert kept_versions() == []


def test_missing_state_is_an_error(site):
    assert "after step 7 of the run is gone" in site.train(8, accepted=7).parse().reason


def test_another_model_is_refused(site):
    site.run = site.run.model_copy(update={"digest": "other"})
    assert "other tensors than the server's" in site.train(1).parse().reason


@pytest.mark.parametrize("name", ["os.system", "trainer", "..worker"])
def test_only_installed_objectives_run(site, name):
    assert f"No objective named {name}" in site.train(1, objective=name).parse().reason


def test_a_site_ignores_a_path_in_a_message(tmp_path):
    reply = Site(f"dataset.path={tmp_path}").ask(messages.Hello).parse()
    assert reply.site == "site0"  # digits refuses any path that it is given


def test_an_error_keeps_its_paths_at_the_site(tmp_path, caplog):
    reply = Site("dataset=folder", data=tmp_path / "ward7").ask(messages.Hello)
    assert reply.parse().bad_input
    assert "ward7" not in reply.header
    assert "ward7" in caplog.text


def test_an_absent_worker_is_explained():
    assert "not running" in relay.ask(Path("absent.sock"), Packet("{}"), 60).parse().reason


@pytest.mark.parametrize("module", ["client.app", "cli.main", "config"])
def test_light_modules_import_no_torch(module):
    code = f"import sys, frugalfed.{module}; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def test_a_task_has_only_listed_settings_and_none_is_left_out_by_oversight():
    class Later(Settings):
        notes: str = ""

    given = "run_dir=/ward start_from=/ward dataset=folder dataset.path=/ward"
    given += " model.pretrained=/ward engine=ray engine.address=ward"
    values = frugalfed.configure(given).model_dump() | {"sites": ["/ward"], "notes": "ward"}
    values["dataset"]["labels"] = "/ward"
    sent = Later(**values).for_sites()
    assert "ward" not in sent.model_dump_json()
    free_text = {
        key
        for key, field in DatasetSettings.model_fields.items()
        if field.annotation in (str, str | None)
    }
    # A new one may be a path.
    assert free_text == {"name", "file", "path", "labels", "groups", "cases", "window"}
