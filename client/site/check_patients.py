"""What would make a site's scores too good or too vague: doubtful patients, a thin hold-out."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from frugalfed.client.site import hold_out, patients
from frugalfed.client.site.config import SiteConfig
from frugalfed.client.site.wording import counted, noun, some
from frugalfed.client.store.images import HOLD_OUT, TRAIN, Known
from frugalfed.data.patients import why_no_id

FEWEST_TO_JUDGE = 10  # cases
DEAL_AGAIN = "`site hold-out --deal-again`"


@dataclass(frozen=True)
class Findings:
    problems: list[str]
    notes: list[str]


def patient_findings(known: Sequence[Known], config: SiteConfig) -> Findings:
    patient_of = patients.patients(known, config)
    side_of = hold_out.sides(known, patient_of, config)
    present = [each for each in known if each.present]
    unit = noun(present)
    problems, notes = [], []
    if leaving := [e.name for e in present if (e.side, side_of[e.id]) == (HOLD_OUT, TRAIN)]:
        problems.append(
            f"The hold-out has {counted(len(leaving), unit)} ({some(leaving)}) of patients who "
            "were also trained on, so its scores so far are too good. They leave it at the next "
            "cycle."
        )
    if left := sum(each.left_hold_out for each in present):
        notes.append(
            f"{counted(left, unit)} left the hold-out, since their patients had been trained "
            "on. Scores from before then are too good."
        )
    ungrouped: list[str] = []
    no_ids: dict[str, list[str]] = defaultdict(list)
    for each in present:
        if not each.groups(config.dicom_patients):
            doubtful = (
                each.sheet_group or each.path_group or (config.dicom_patients and each.patient)
            )
            (no_ids[doubtful] if doubtful else ungrouped).append(each.name)
    problems += [no_id_problem(group, paths) for group, paths in no_ids.items()]
    if len(present) >= FEWEST_TO_JUDGE:
        problems += _lopsided(present, patient_of, side_of, config)
    if config.one_case_per_patient:
        ungrouped = []
    elif config.groups is None and len(ungrouped) == len(present):
        ungrouped = []
        notes.append(f"No patients are known, so scores may be too good. {patients.SAY_WHO}")
    if ungrouped:
        which = f"{some(ungrouped)} {'has' if len(ungrouped) == 1 else 'have'}"
        problems.append(f"{which} no group, so each counts as a patient of its own. Give it one.")
    return Findings(problems, notes)


def no_id_problem(group: str, paths: Sequence[str]) -> str:
    return (
        f"{group.upper()!r} is no patient's id, but {why_no_id(group)}, so "
        f"{counted(len(paths), 'image')} ({some(paths)}) get no patient from it. Import a sheet "
        "with the true ids, in a column that is formatted as text."
    )


def _lopsided(
    present: Sequence[Known],
    patient_of: Mapping[str, str],
    side_of: Mapping[str, str],
    config: SiteConfig,
) -> Iterator[str]:
    unit = noun(present)
    sizes = Counter(patient_of[each.id] for each in present)
    ((largest, size),) = sizes.most_common(1)
    if size > len(present) / 2:
        yield (
            f"One patient ({patients.shown(largest)}) has {size} of the {len(present)} {unit}s, "
            "which all get one side. If they are several people, correct their groups. If an "
            "anonymiser gave all one PatientID, set `dicom_patients: false` in site.yaml."
        )
    held, due = sum(side_of[e.id] == HOLD_OUT for e in present), config.hold_out * len(present)
    if held < due / 3:
        dealt_otherwise = any(
            hold_out.deal(patient_of[e.id], config) != side_of[e.id] for e in present if e.side
        )
        yield (
            f"Only {held} of {len(present)} {unit}s are held out, where `hold_out` asks for about "
            f"{due:.0f}, so scores will say little. "
            + (
                f"Before a new run, {DEAL_AGAIN} makes a new hold-out."
                if dealt_otherwise
                else f"With {counted(len(sizes), 'patient')} that can be chance. Before the first "
                "run, raise `hold_out` or change `hold_out_key` in site.yaml, and run "
                f"{DEAL_AGAIN}."
            )
        )
