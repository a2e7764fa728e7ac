"""A site's one reading of `secure` and `privacy`."""

from frugalfed.client.local_run import LocalRun
from frugalfed.client.release.exact import Outlet, Release
from frugalfed.client.release.masked import Masked
from frugalfed.client.release.noised import Noised, NoisedAndMasked


def release_for(run: LocalRun, outlet: Outlet) -> Release:
    if run.settings.is_private:
        return (NoisedAndMasked if run.settings.secure else Noised)(run, outlet)
    return (Masked if run.settings.secure else Release)(run, outlet)
