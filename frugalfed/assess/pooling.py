"""Several sites' scored cases as one set."""

from collections.abc import Sequence

import numpy as np

from frugalfed.assess.cases import ScoredCases


def pooled(parts: Sequence[ScoredCases]) -> ScoredCases:
    """Each site numbers its own patients, so equal numbers at two sites are two people."""
    if len(parts) == 1:
        return parts[0]
    starts = np.cumsum([0, *(each.patients.max() + 1 for each in parts[:-1])])
    unfamiliar = [each.unfamiliar for each in parts if each.unfamiliar is not None]
    return ScoredCases(
        raw=np.concatenate([each.raw for each in parts]),
        labels=np.concatenate([each.labels for each in parts]),
        patients=np.concatenate([e.patients + s for e, s in zip(parts, starts, strict=True)]),
        kind=f"held-out cases at {len(parts)} sites",
        patients_known=all(each.patients_known for each in parts),
        trained_on=sum(each.trained_on for each in parts),
        checked=all(each.checked for each in parts),
        unfamiliar=np.concatenate(unfamiliar),
    )
