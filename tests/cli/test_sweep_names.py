"""tests/released shows that a sweep finds the jobs of earlier releases."""

from kit import configured

from frugalfed.cli.sweep import job_digest
from frugalfed.strategies.fedavg import FedAvg
from frugalfed.strategies.method import Schedule


def digest(*overrides):
    return job_digest(configured("strategy=fedavg", *overrides))


def test_a_methods_new_option_renames_no_job_until_it_is_used(monkeypatch):
    class LaterOptions(Schedule):
        new: int = 0

    before = digest()
    monkeypatch.setattr(FedAvg, "Options", LaterOptions)
    assert digest("+strategy.new=0") == before != digest("+strategy.new=1")


def test_a_job_is_named_by_what_decides_its_result():
    others = ("seed=4", "query.budget=3", "query.local_only.max_epochs=3", "model.frozen=true")
    assert len({digest(), *map(digest, others)}) == 5
    assert digest("engine.workers=3", "device=cpu") == digest()
