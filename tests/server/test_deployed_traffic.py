"""What the messages of a deployed run hold, and how often."""

import json
import re
import shutil
from pathlib import Path

import pytest
from federations import NAMES, RUN, make_sites
from kit import summary_of
from sites import answer_requests, cli
from unruly_grid import TRAIN, Network, answering, deploy
from unruly_grid import quick_federation as quick_federation

import frugalfed
from frugalfed.client.site.real_site import RealSite
from frugalfed.protocol import messages
from frugalfed.results.run_folder import RunFolder
from frugalfed.rounds.exchange import Exchange

pytestmark = pytest.mark.system


def test_a_frozen_run_sends_only_heads_and_outlives_a_workers_restart():
    make_sites(labelled=True)
    cli("simulate", "sites=[east]", *RUN, "query=none", "engine.workers=1", "run_dir=first")
    frozen = ["strategy=frugal", "model.frozen=true", "start_from=first", "query=none", "rounds=12"]
    common = [word for word in RUN if not word.startswith("strategy.")]
    cli("simulate", f"sites=[{','.join(NAMES)}]", *common, *frozen, "run_dir=pilot")

    def restart(site, task, reply):
        if site == "west" and isinstance(task, messages.Train) and task.round == 2:
            del grid._workers[site]
            shutil.rmtree("west/models")

    grid = Network(restart)
    RunFolder.create(
        frugalfed.configure("superlink=fed", "run_dir=run", "secure=false", *common, *frozen)
    )
    assert deploy(grid).summary().model_sha256 == summary_of("pilot")["model_sha256"]
    trained = [(task.parse(), reply) for task, reply in grid.traffic if reply.kind == "summed"]
    sums = [reply.sums(task.terms) for task, reply in trained if task.kind == "train"]
    assert {len(each["descent.change"]) for each in sums} == {64 * 3 + 3}
    # The pilot left each site a copy. Only the one that lost its own asks for it, and only once.
    assert [task.kind for task, _ in grid.traffic if task.has("encoder")] == ["train"]


def test_while_a_site_is_absent_label_polls_carry_no_model():
    make_sites()
    polls = []

    def tamper(site, task, reply):
        if site == "west" and task.kind == "publish":
            grid.online.remove("west")
        if task.kind == "request":
            polls.append((site, task.cycle))
            if polls.count(("east", 2)) == 3 and "west" not in grid.online:
                grid.online.append("west")
            if task.cycle == 1 or polls.count(("west", 2)) > 2:
                answer_requests(site)

    grid = Network(tamper)
    folder = deploy(grid, "quorum=2")
    requests = [task for task, _ in grid.traffic if task.kind == "request"]
    carried = [poll for poll, task in zip(polls, requests, strict=True) if task.has("model")]
    assert carried == [("east", 2), ("north", 2), ("west", 2)]
    assert polls.count(("east", 2)) > 3
    assert list(folder.summary().cycles[-1].label_counts) == [*NAMES]


def test_a_reply_is_checked_once(monkeypatch):
    make_sites(labelled=True)
    reads, read = [], Exchange.read
    monkeypatch.setattr(Exchange, "read", lambda *given: reads.append(1) or read(*given))
    deploy(grid := Network(), *TRAIN)
    assert len(reads) == sum(task.kind != "hello" for task, _ in grid.traffic)


def test_no_message_holds_a_name_a_path_a_group_or_a_value_per_image(tmp_path, monkeypatch, caplog):
    make_sites()
    errors = [FileNotFoundError(2, "gone", str(next(tmp_path.glob("west-images/*/*"))))]
    errors.append(frugalfed.InputError(f"{errors[0].filename} is damaged."))
    pinned = RealSite.pinned

    def breaking(site, cycle):
        if errors:
            raise errors.pop()
        return pinned(site, cycle)

    monkeypatch.setattr(RealSite, "pinned", breaking)
    grid = Network(answering)
    deploy(grid)
    assert "img-" in caplog.text  # the details stay in the site's log
    replies = [json.loads(reply.header) for _, reply in grid.traffic]
    kinds = {"introduction", "requested", "sizes", "summed", "done", "failure"}
    assert {reply["kind"] for reply in replies} == kinds

    (layout,) = {  # the last cycle's model comes as a copy
        tuple({name.removeprefix("copy1/"): a.shape for name, a in task.arrays.items()}.items())
        for task, _ in grid.traffic
        if task.arrays
    }
    assert [name for name, _ in layout] == ["floats", "integers"]  # the model's, at every site
    shapes = set()
    for task, reply in (pair for pair in grid.traffic if pair[1].arrays):
        assert list(reply.arrays) == ["sums"]
        shapes |= {each.shape for each in reply.sums(task.parse().terms).values()}
    # A number, a pair of counts, per class, per bin of a histogram, per prior, and the model's.
    by_patient = (1 + 2 * 3, 8), (1 + 3, 8)  # eight sums for each figure, and for each gain
    assert shapes == {(), (2,), (3,), (3, 3), (3, 40), (36,), *by_patient, *dict(layout).values()}
    for packet in (packet for pair in grid.traffic for packet in pair):
        assert not re.search(r"img-|mrn-|png|-images|(?<!frugalfed)/", packet.header)
        assert set(re.findall(r"[0-9a-f]{32}", packet.header)) <= {RunFolder(Path("run")).id}

    def lengths(value):
        inner = list(value.values()) if isinstance(value, dict) else value
        if isinstance(value, list) and value:
            yield len(value)
        for each in inner if isinstance(inner, list) else ():
            yield from lengths(each)

    assert {length for reply in replies for length in lengths(reply)} == {3}  # the classes
