"""`engine=local`: sites run in this process, or in one child process per core."""

import itertools
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from multiprocessing.connection import wait

import joblib
from flwr.app import Message
from flwr.serverapp import Grid

from frugalfed.core.settings import Settings
from frugalfed.flower.grid import SimpleGrid, act_as_server, set_message_id
from frugalfed.nn.device import pick_device
from frugalfed.simulation.process import FIRST_NODE, SiteProcess, responder
from frugalfed.simulation.sites import SimulatedSites

REPLIES_AHEAD = 4  # per process: lets a fast one work on, without memory growing with the sites


def worker_count(settings: Settings, sites: int) -> int:
    """One per `threads` cores that this process may use (the cgroup's limit counts)."""
    return min(sites, settings.engine.workers or max(1, joblib.cpu_count() // settings.threads))


class _LocalGrid(SimpleGrid):
    def __init__(self, sites: int) -> None:
        act_as_server()
        self._nodes = range(FIRST_NODE, FIRST_NODE + sites)
        self._ids = map(str, itertools.count())

    def get_node_ids(self) -> Iterable[int]:
        return self._nodes

    def push_messages(self, messages: Iterable[Message]) -> Iterable[str]:
        ids = []
        for message in messages:
            ids.append(next(self._ids))
            set_message_id(message, ids[-1])
            self._queue(message)
        return ids

    def _queue(self, message: Message) -> None:
        raise NotImplementedError


class InProcessGrid(_LocalGrid):
    """Does a task when its reply is pulled."""

    def __init__(self, sites: SimulatedSites, count: int) -> None:
        super().__init__(count)
        self._respond = responder(sites)
        self._waiting: dict[str, Message] = {}

    def _queue(self, message: Message) -> None:
        self._waiting[message.metadata.message_id] = message

    def pull_messages(self, message_ids: Iterable[str]) -> Iterable[Message]:
        return [self._respond(self._waiting.pop(sent)) for sent in message_ids]


class ProcessGrid(_LocalGrid):
    """A site always goes to the same process, which holds its state. Pulling waits."""

    def __init__(self, processes: list[SiteProcess], count: int) -> None:
        super().__init__(count)
        self._queues: dict[SiteProcess, deque[Message]] = {each: deque() for each in processes}
        self._processes = processes
        self._owner: dict[str, SiteProcess] = {}
        self._busy: set[SiteProcess] = set()
        self._replies: dict[str, Message] = {}

    def _queue(self, message: Message) -> None:
        process = self._processes[message.metadata.dst_node_id % len(self._processes)]
        self._queues[process].append(message)
        self._owner[message.metadata.message_id] = process

    def pull_messages(self, message_ids: Iterable[str]) -> Iterable[Message]:
        return [self._reply_to(sent) for sent in message_ids]

    def _reply_to(self, sent: str) -> Message:
        needed = self._owner.pop(sent)
        while sent not in self._replies:
            self._hand_out(needed)
            ready = wait([process.connection for process in self._busy])
            for process in [each for each in self._busy if each.connection in ready]:
                reply = process.receive()
                self._replies[reply.metadata.reply_to_message_id] = reply
                self._busy.remove(process)
        self._hand_out(None)
        return self._replies.pop(sent)

    def _hand_out(self, needed: SiteProcess | None) -> None:
        has_room = len(self._replies) < REPLIES_AHEAD * len(self._processes)
        for process, queue in self._queues.items():
            if queue and process not in self._busy and (has_room or process is needed):
                process.send(queue.popleft())
                self._busy.add(process)


@contextmanager
def local_grid(sites: SimulatedSites, count: int, settings: Settings) -> Iterator[Grid]:
    on_gpu = pick_device(settings.device).type == "cuda"
    workers = 1 if on_gpu and settings.engine.workers is None else worker_count(settings, count)
    with ExitStack() as stack:
        if workers == 1:
            stack.callback(sites.release)
            yield InProcessGrid(sites, count)
            return
        processes = []
        for _ in range(workers):
            processes.append(SiteProcess(sites, settings.threads))
            stack.callback(processes[-1].close)
        yield ProcessGrid(processes, count)
