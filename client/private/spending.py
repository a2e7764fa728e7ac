"""What each patient has spent of one budget of a run. The guarantee rests on this record.

A release takes from a patient only what they have left, so no number or order of tasks can take
more than the whole (Feldman and Zrnic, 2021; for Gaussian noise, Koskela, Tobaben and Honkela,
2023).
"""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from frugalfed.client.private.noise import Reals
from frugalfed.core.arrays import Integers
from frugalfed.core.errors import Refusal
from frugalfed.core.files import locked_when_free, write_bytes

FILES = "spending*.safetensors"
FORMAT = 1
LOST = (
    "Its record of what each patient has spent in this private run is lost, or older than its "
    "log. Restore the latest copy of the site's folder, or start a new run."
)


@dataclass(frozen=True)
class Identities:
    """The names by which patients are known again: their images' ids, and their own keys."""

    marks: Integers  # [M]: a hash of each name
    patient: Integers  # [M]: whose it is, from 0
    count: int  # of patients

    @classmethod
    def of(cls, names: Sequence[str], patient: Integers) -> "Identities":
        return cls(_marks(names), patient, int(patient.max(initial=-1)) + 1)


@dataclass
class Spending:
    """Names point to entries, and an entry holds the share of a budget that has been spent.

    If late groups show two patients to be one, that one has spent the sum of both entries. If they
    divide a patient, each part has spent the whole entry.
    """

    marks: Integers = field(default_factory=lambda: np.zeros(0, np.int64))  # [M], sorted
    entry: Integers = field(default_factory=lambda: np.zeros(0, np.int64))  # [M]
    spent: Reals = field(default_factory=lambda: np.zeros(0))  # per entry
    releases: int = 0
    # By the kind of task: the last one's hash and its release, which can be sent again for nothing.
    replies: dict[str, tuple[str, Reals]] = field(default_factory=dict)

    def of(self, who: Identities) -> Reals:
        """[P]: the share that each of those patients has spent."""
        known = np.isin(who.marks, self.marks)
        entry = self.entry[self.marks.searchsorted(who.marks[known])]
        entries = max(1, len(self.spent))
        patient, entry = np.divmod(np.unique(who.patient[known] * entries + entry), entries)
        return np.bincount(patient, self.spent[entry], who.count).astype(np.float64)

    def charge(self, who: Identities, costs: Reals) -> None:
        """Give each of those patients a new entry, with what they had spent and that much more."""
        spent = np.concatenate([self.spent, self.of(who) + costs])
        marks = np.concatenate([who.marks, self.marks])
        entry = np.concatenate([who.patient + len(self.spent), self.entry])
        self.marks, first = np.unique(marks, return_index=True)
        used, self.entry = np.unique(entry[first], return_inverse=True)
        self.spent = spent[used]

    def bequeath(self, heirs: Mapping[str, Sequence[str]]) -> None:
        """Let each new name take on the entries of its old names, which become one entry."""
        from scipy.sparse import coo_array, csgraph  # slow to import

        new = _marks(list(heirs))
        old = _marks([name for heir, names in heirs.items() for name in (heir, *names)])
        heir = np.repeat(np.arange(len(new)), [1 + len(names) for names in heirs.values()])
        known = np.isin(old, self.marks)
        entries = len(self.spent)
        # Entries and heirs are the nodes of one graph.
        links = self.entry[self.marks.searchsorted(old[known])], entries + heir[known]
        graph = coo_array((np.ones(known.sum()), links), (entries + len(new),) * 2)
        count, joined = csgraph.connected_components(graph, directed=False)
        self.spent = np.bincount(joined[:entries], self.spent, count).astype(np.float64)
        entry = np.concatenate([joined[self.entry], joined[entries:]])
        self.marks, first = np.unique(np.concatenate([self.marks, new]), return_index=True)
        self.entry = entry[first].astype(np.int64)

    @classmethod
    def read(cls, path: Path) -> "Spending":
        try:
            with safe_open(path, "np") as file:
                arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
                facts = json.loads(file.metadata()["facts"])
        except (FileNotFoundError, SafetensorError):
            raise Refusal(LOST) from None
        if facts["format"] > FORMAT:
            raise Refusal("Its record of this run comes from a newer frugalfed. Upgrade it.")
        replies = {kind: (task, arrays[f"reply/{kind}"]) for kind, task in facts["tasks"].items()}
        return cls(arrays["marks"], arrays["entry"], arrays["spent"], facts["releases"], replies)

    def write(self, path: Path) -> None:
        """In one file, so that a charge and its reply are kept together or not at all."""
        arrays = {"marks": self.marks, "entry": self.entry, "spent": self.spent}
        arrays |= {f"reply/{kind}": values for kind, (_, values) in self.replies.items()}
        tasks = {kind: task for kind, (task, _) in self.replies.items()}
        facts = {"format": FORMAT, "releases": self.releases, "tasks": tasks}
        write_bytes(path, save(arrays, {"facts": json.dumps(facts)}), private=True)


def file_of(folder: Path, period: int) -> Path:
    return folder / (f"spending-{period}.safetensors" if period else "spending.safetensors")


def lock(folder: Path) -> AbstractContextManager[object]:
    return locked_when_free(folder / ".spending.lock")


def close(folder: Path) -> None:
    """Delete a run's records. Its accounts stay, so those budgets can never be used again."""
    for path in folder.glob(FILES):
        path.unlink()


def forget(site: Path, names: Iterable[str]) -> None:
    """Remove those images' ids and patients' keys, and the saved replies, from every open run."""
    erased = _marks(list(names))
    for spending in _changing(site):
        kept = ~np.isin(spending.marks, erased)
        spending.marks = spending.marks[kept]
        spending.entry = spending.entry[kept]
        spending.replies = {}


def follow(site: Path, heirs: Mapping[str, Sequence[str]]) -> None:
    """In every open run, have each of these new ids owe what the old ids listed for it do."""
    if heirs:
        for spending in _changing(site):
            spending.bequeath(heirs)


def _changing(site: Path) -> Iterator[Spending]:
    """Each open run's record, which is written when the next is asked for."""
    for path in site.glob(f"state/*/{FILES}"):
        with lock(path.parent):
            try:
                spending = Spending.read(path)
            except Refusal:  # no run can go on with it, and it may hold erased patients
                path.unlink(missing_ok=True)
                continue
            yield spending
            spending.write(path)


def _marks(names: Sequence[str]) -> Integers:
    hashes = (hashlib.blake2b(name.encode(), digest_size=8).digest() for name in names)
    return np.frombuffer(b"".join(hashes), "<i8")
