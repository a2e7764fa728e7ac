"""The chain that vouches for a masking key: the authority, then `site.key`, then the key itself."""

from pathlib import Path

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from frugalfed.client.gate.keys import FOLDER, KeyFile
from frugalfed.core.errors import InputError, Refusal
from frugalfed.core.files import write_bytes
from frugalfed.protocol.roster import Member, Roster

AUTHORITY_FILE, MEMBER_FILE = "ca.crt", "member.json"
SIGNED = b"frugalfed masking key "


def enrol(site: Path, bundle: Path) -> bool:
    """Sign the site's masking key with its bundle's. False if the bundle has no certificate."""
    folder = site / FOLDER
    if (bundle / AUTHORITY_FILE).is_file():
        write_bytes(folder / AUTHORITY_FILE, (bundle / AUTHORITY_FILE).read_bytes())
    if not (bundle / "site.crt").is_file():
        return False
    try:
        signer = serialization.load_ssh_private_key((bundle / "site.key").read_bytes(), None)
        certificate = (bundle / "site.crt").read_text(encoding="ascii")
    except ValueError:
        signer = None
    if not isinstance(signer, ec.EllipticCurvePrivateKey):
        raise InputError(f"{bundle}: site.key or site.crt is damaged. Ask for the bundle again.")
    with KeyFile(folder).opened() as keys:
        signature = signer.sign(SIGNED + keys.public.encode(), ec.ECDSA(hashes.SHA384()))
        member = Member(
            name="", key=keys.public, certificate=certificate, signature=signature.hex()
        )
    write_bytes(folder / MEMBER_FILE, member.model_dump_json().encode())
    return True


def is_enrolled(folder: Path) -> bool:
    return (folder / AUTHORITY_FILE).exists()


def signed(folder: Path, member: Member) -> Member:
    """The site's own entry, with what vouches for it."""
    if not (folder / MEMBER_FILE).exists():
        raise Refusal(
            "Its bundle has no site.crt, which secure sums need. The operator makes it with "
            "`frugalfed federation upgrade`; then start the site again."
        )
    stored = Member.model_validate_json((folder / MEMBER_FILE).read_bytes())
    if stored.key != member.key:
        raise Refusal(
            "Its masking key is new. Start the site again, or run `frugalfed site enrol`."
        )
    return stored.model_copy(update={"name": member.name})


def check_roster(folder: Path, roster: Roster) -> None:
    authority = x509.load_pem_x509_certificate((folder / AUTHORITY_FILE).read_bytes())
    for number, member in enumerate(roster, 1):
        try:
            _check(member, authority)
        except (ValueError, TypeError, InvalidSignature, x509.ExtensionNotFound):
            raise Refusal(
                f"The federation's authority does not vouch for the key of site {number} in the "
                "roster. That site must run `frugalfed site enrol`, or its key has been swapped."
            ) from None


def _check(member: Member, authority: x509.Certificate) -> None:
    certificate = x509.load_pem_x509_certificate((member.certificate or "").encode())
    certificate.verify_directly_issued_by(authority)
    names = [each.value for each in certificate.subject.get_attributes_for_oid(NameOID.USER_ID)]
    # The server's own certificate is from the same authority.
    uses = certificate.extensions.get_extension_for_class(x509.ExtendedKeyUsage).value
    key = certificate.public_key()
    is_site = names == [member.name] and ExtendedKeyUsageOID.CLIENT_AUTH in uses
    if not (is_site and isinstance(key, ec.EllipticCurvePublicKey)):
        raise ValueError("It is not that site's certificate.")
    key.verify(
        bytes.fromhex(member.signature), SIGNED + member.key.encode(), ec.ECDSA(hashes.SHA384())
    )
