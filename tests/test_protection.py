"""What `auto` comes to, by where the sites are."""

import stat

import pytest
from kit import summary_of, tiny

from frugalfed import InputError, configure
from frugalfed.aggregate.choice import aggregator_for
from frugalfed.protocol.membership import Record

MEDICAL = "experiment=medical model=cnn3 model.pretrained=false"


def federation_of(sites, folder):
    (folder / "server").mkdir(parents=True)
    record = Record(host="localhost", port=1, insecure=True, sites=dict.fromkeys(sites, ""))
    record.write(folder / "server" / "federation.yaml")
    return f"superlink={folder}"


@pytest.mark.parametrize(
    ("sites", "overrides", "expected"),
    [
        ("abc", MEDICAL, (8, True, "private")),
        ("ab", MEDICAL, (8, False, "private")),
        ("abc", f"{MEDICAL} privacy.epsilon=2 secure=false", (2, False, "private")),
        ("abc", f"{MEDICAL} privacy.epsilon=null", (None, True, "ridge")),
        ("abc", "strategy=cbafed query=logo", (None, True, "cbafed")),
        ("abc", "strategy=rscfed", (None, False, "rscfed")),
        ("abc", "quorum=2", (None, False, "cbafed")),
        ("abc", "sites=[] partition.sites=3", (None, False, "cbafed")),
        ("", MEDICAL, (None, False, "ridge")),
        ("", f"{MEDICAL} sites=[a,b,c]", (None, False, "ridge")),
        ("", f"{MEDICAL} privacy.epsilon=8", (8, True, "private")),
    ],
)
def test_defaults(tmp_path, sites, overrides, expected):
    settings = configure(federation_of(sites, tmp_path / "fed") if sites else "", overrides)
    assert (settings.privacy.epsilon, settings.secure, settings.strategy.name) == expected


@pytest.mark.parametrize("setting", ["strategy=ridge", "query=logo", "model.frozen=false"])
def test_a_medical_deployment_never_falls_back_to_exact(tmp_path, setting):
    settings = configure(federation_of("abc", tmp_path / "fed"), MEDICAL, setting)
    with pytest.raises(InputError, match=r"privacy\.epsilon=null"):
        aggregator_for(settings).check(3)


def test_the_private_method_takes_its_own_options():
    settings = configure(MEDICAL, "privacy.epsilon=8 strategy.pictures=8")
    assert settings.strategy.options["pictures"] == 8
    with pytest.raises(InputError, match=r"no setting strategy\.penalty"):
        configure(MEDICAL, "privacy.epsilon=8 strategy.penalty=1")


def test_a_run_says_that_it_is_exact_and_keeps_its_folder_to_its_owner():
    run = tiny("strategy=fedavg query=random cycles=1 rounds=0 train.epochs=1").run_dir
    first = (run / "run.log").read_text().splitlines()[0]
    assert first.startswith("This run is exact")
    assert "privacy.epsilon=8" in first
    assert summary_of(run)["privacy"]["epsilon"] is None
    assert stat.S_IMODE(run.stat().st_mode) == 0o700
