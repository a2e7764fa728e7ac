"""A deployed site serves only what it has approved, and only as much of it."""

import json
from pathlib import Path

import pytest
from federations import NAMES, RUN, approve_waiting, make_sites
from kit import configured
from releases import unpack
from sites import cli, make_site
from unruly_grid import Network, changed, deploy, stopped_at
from unruly_grid import quick_federation as quick_federation

import frugalfed
from frugalfed.client.gate import approvals
from frugalfed.client.gate.policy import Policy, StandingRule
from frugalfed.client.site.config import SiteConfig
from frugalfed.protocol import averaging, messages
from frugalfed.protocol.messages import Packet
from frugalfed.protocol.roster import Member
from frugalfed.results.run_folder import RunFolder
from frugalfed.server import connect

SHORT = ["query=none", "cycles=1"]  # two rounds


@pytest.fixture(autouse=True)
def _sites():
    make_sites(labelled=True)


def set_policy(site="west", **values):
    config = SiteConfig.read(Path(site))
    config.model_copy(update={"policy": Policy(**values)}).write(Path(site))


def applying(run, **settings):
    run = run.model_copy(update={"settings": run.settings.model_copy(update=settings)})
    return Packet.of(messages.Hello(run=run, applying=True))


def is_served(grid, task):
    return grid.worker("west")(task).kind != "failure"


def test_until_a_person_approves_a_site_sends_its_name_and_version_and_an_exact_run_needs_a_word():
    def approve_at_the_second_try(site, task, reply):
        if [each.kind for _, each in grid.traffic].count("failure") < len(NAMES):
            return
        if grid.approving:
            return
        for _, sent in grid.traffic:
            header = json.loads(sent.header)
            assert not any(header.pop("form", {}).values())
            said = {key for key, value in header.items() if value}
            greeting = {"kind", "site", "version", "is_real"}
            assert said in (greeting, {"kind", "reason", "bad_input", "unapproved"})
            assert not sent.arrays
        shown = cli("site", "approve", "west")
        for words in ("a, b, c", "spent epsilon 0.00", "goes to east, north, west", "no noise"):
            assert words in shown
        *_, code, flag = shown.split()
        assert flag == "--exact"
        assert "which diagnosis" in cli("site", "approve", "west", code, status=2)
        assert approvals.with_code(Path("west"), code).approved_at is None
        grid.approving = True

    grid = Network(approve_at_the_second_try, approving=False)
    folder = deploy(grid, *SHORT)
    assert "west is awaited, since 3 sites must answer: It awaits" in folder.log_file.read_text()
    assert sorted(site for site, _ in grid.approved) == list(NAMES)
    assert "its version and its public keys" in cli("site", "audit", "west")
    # The approval has ended with the run.
    pin = next(task for task, _ in grid.traffic if task.kind == "pin")
    assert grid.worker("west")(pin).parse().unapproved


def test_an_approval_pins_the_settings_the_encoder_and_the_roster():
    grid, pin = stopped_at("pin", *SHORT)
    run = pin.parse().run
    for change in (
        {"settings": run.settings.model_copy(update={"rounds": 50})},
        {"encoder": "e" * 32},
        {"roster": (*run.roster, Member(name="zoo"))},
    ):
        assert is_served(grid, pin)
        assert (
            grid.worker("west")(changed(pin, run=run.model_copy(update=change))).parse().unapproved
        )
        assert not is_served(grid, pin)  # only the latest application can stand
        approve_waiting("west")


def test_a_standing_rule_keeps_to_its_budget_its_kind_of_run_and_the_confirmed_roster():
    set_policy(standing=StandingRule(epsilon=5, exact=True))
    grid, pin = stopped_at("pin", *SHORT)
    assert "west" in dict(grid.approved)  # a rule accepts no first roster
    run = pin.parse().run.model_copy(update={"id": "b" * 32})
    assert is_served(grid, applying(run))
    assert "standing rule approved it" in cli("site", "audit", "west")
    assert not is_served(grid, applying(run.model_copy(update={"roster": run.roster[1:]})))

    set_policy(standing=StandingRule(epsilon=5))
    assert not is_served(grid, applying(run))
    private = ["superlink=fed", "experiment=medical"]
    for epsilon, served in ((5, True), (5.1, False)):
        settings = configured(*private, f"privacy.epsilon={epsilon}", "secure=false").for_sites()
        hello = applying(run.model_copy(update={"settings": settings}))
        assert is_served(grid, hello) == served
    assert "come to epsilon 5.10" in (shown := cli("site", "approve", "west"))
    assert "--exact" not in shown
    set_policy(standing=StandingRule(epsilon=9), approval=True)
    assert not is_served(grid, hello)


@pytest.mark.parametrize("secure", ["true", "false"])
def test_a_site_counts_its_own_rounds_whatever_the_step_and_attempt_say(secure):
    grid, train = stopped_at("train", *SHORT, f"secure={secure}", round=1)
    others = [changed(train, attempt=n, lr_scale=1 / n) for n in range(2, 9)]
    assert is_served(grid, train)  # a retry is no further round
    assert [is_served(grid, task) for task in others[:3]] == [True, False, False]
    assert "asks for as many again" in approve_waiting("west")
    set_policy(max_rounds=3)
    assert is_served(grid, others[3])
    assert "policy.max_rounds" in grid.worker("west")(others[4]).parse().reason


def test_a_task_keeps_to_the_approved_cycles_and_strategy():
    grid, train = stopped_at("train", *SHORT, round=1)
    for change in ({"cycle": 2}, {"step": 3}, {"objective": "gradient"}, {"models": 1}):
        assert "The run's s" in grid.worker("west")(changed(train, **change)).parse().reason


def test_under_masks_a_range_of_the_servers_choosing_reads_out_no_count():
    grid, train = stopped_at("train", *SHORT, "secure=true", round=1)
    pin = next(task for task, _ in grid.traffic if task.kind == "pin")

    def reply_to(task, name, **term):
        terms = task.parse().terms
        terms = terms | {name: terms[name].model_copy(update=term)}
        return grid.worker("west")(changed(task, terms=terms, attempt=1)).header

    replies = {reply_to(pin, "label_counts", high=most) for most in (0, 3, 99)}
    replies |= {reply_to(train, "class_counts", high=most) for most in (0, 3, 99)}
    replies |= {reply_to(train, "all.change", low=-most, high=most) for most in (1e-9, 100)}
    replies.add(reply_to(train, "all.weight", dtype="int64"))
    terms = train.parse().terms
    more = {name.replace("all", averaging.POOL): term for name, term in terms.items()}
    replies.add(grid.worker("west")(changed(train, terms=terms | more, attempt=1)).header)
    (reply,) = replies
    assert "terms or ranges are not those" in reply


def test_a_private_run_is_approved_and_served_only_where_patients_are_known():
    make_site([f"{n}.png" for n in range(3)], name="lone")
    settings = configured("superlink=fed experiment=medical secure=false").for_sites()
    hello = applying(messages.RunSpec(id="b" * 32, settings=settings))
    worker = Network().worker("lone")
    assert worker(hello).parse().unapproved
    approve = "site", "approve", "lone", cli("site", "approve", "lone").split()[-1]
    assert "patient is not known" in cli(*approve, status=2)
    config = SiteConfig.read(Path("lone"))
    config.model_copy(update={"one_case_per_patient": True}).write(Path("lone"))
    cli(*approve)
    assert worker(hello).parse().classes == ("a", "b", "c")
    config.write(Path("lone"))
    assert "patient is not known" in worker(hello).parse().reason


def test_a_users_own_server_app_waits_for_approvals_too(monkeypatch):
    grid = Network(approving=False)
    settings = configured(*RUN, "superlink=fed", f"sites=[{','.join(NAMES)}]")

    def approve_when_told(text):
        if "awaits" in text:
            assert all("fingerprint" in approve_waiting(name) for name in NAMES)
            told.append(text)

    told = []
    monkeypatch.setattr(connect, "APPROVAL_SECONDS", 0)
    federation = connect.connect(grid, settings, note=approve_when_told)
    assert len(told) == 1
    assert federation.run.classes == ("a", "b", "c")
    federation.tell(NAMES, messages.Prepare(run=federation.run))


@pytest.mark.system
def test_the_exact_medical_preset_is_masked_and_fits_the_terms_that_sites_derive():
    unpack("0.2.0", only=["encoder"])
    exact = "superlink=fed run_dir=run experiment=medical privacy.epsilon=null query=none cycles=1"
    RunFolder.create(frugalfed.configure(exact, "model.pretrained=encoder dataset.size=8"))

    def no_refusal(site, task, reply):
        assert reply.kind != "failure", reply.header

    folder = deploy(grid := Network(no_refusal))
    assert folder.settings.secure
    assert len(grid.approved) == len(NAMES)
