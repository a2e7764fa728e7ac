"""A site's patients, and whether it knows them all."""

from collections.abc import Sequence

from frugalfed.client.interface import PatientsKnown
from frugalfed.client.site.config import SiteConfig
from frugalfed.client.site.folder import SiteFolder
from frugalfed.client.store import images
from frugalfed.client.store.images import Known
from frugalfed.data.images import content_id
from frugalfed.data.patients import patient_names

SAY_WHO = (
    "Import a sheet with the column patient_id, or set `groups` in site.yaml. If no patient has "
    "more than one image, set `one_case_per_patient: true` there."
)


def patients(known: Sequence[Known], config: SiteConfig) -> dict[str, str]:
    """Each image's id, with a name for its patient."""
    names = patient_names(known, config.dicom_patients)
    return {image.id: name for image, name in zip(known, names, strict=True)}


def patient_key(name: str) -> str:
    """What stands for a patient in a run's records. It never leaves the site."""
    return content_id(name.encode())


def shown(group: str) -> str:
    return group.replace("\n", " of ")


def how_many_known(site: SiteFolder) -> PatientsKnown:
    """Of the images at the last scan. A study's id is not enough: a patient can have several."""
    if site.config.one_case_per_patient:
        return "all"
    with site.reading() as db:
        known = images.known(db)
    patient_of = patients(known, site.config)
    named = {patient_of[each.id] for each in known if each.patient_ids(site.config.dicom_patients)}
    present = {patient_of[each.id] for each in known if each.present}
    if not present & named:
        return "none"
    return "all" if present <= named else "some"


def why_unknown(site: SiteFolder) -> str | None:
    """What keeps a guarantee from holding per patient, in words that may leave the site."""
    if how_many_known(site) == "all":
        return None
    return f"The site has images whose patient is not known. {SAY_WHO}"
