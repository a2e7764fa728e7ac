from kit import configured

from frugalfed.cli.sweep import job_digest
from frugalfed.core.settings import Settings
from frugalfed.strategies.fedavg import FedAvg
from frugalfed.strategies.method import Schedule


def test_a_new_setting_or_option_renames_no_job_until_it_is_used(monkeypatch):
    class Later(Settings):
        new: int = 0

    class LaterOptions(Schedule):
        new: int = 0

    def digest(setting, option):
        values = configured("strategy=fedavg").model_dump()
        return job_digest(Later(**values | {"strategy": values["strategy"] | option}, **setting))

    before = job_digest(configured("strategy=fedavg"))
    monkeypatch.setattr(FedAvg, "Options", LaterOptions)
    assert digest({"new": 0}, {"new": 0}) == before
    assert len({before, digest({"new": 1}, {}), digest({}, {"new": 1})}) == 3
    others = ("seed=4", "query.budget=3", "query.local_only.max_epochs=3", "model.frozen=true")
    assert len({before, *(job_digest(configured("strategy=fedavg", each)) for each in others)}) == 5
