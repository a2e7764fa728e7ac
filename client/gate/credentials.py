"""A site's identity, and the signatures that tie each run's masking key to it.

The operator made every bundle's `site.key`, and so could sign anything with it. The identity is
made at the site. It is what the roster's fingerprint covers, and what people confirm.
"""

from pathlib import Path

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from frugalfed.client.gate.keys import FOLDER
from frugalfed.core.errors import InputError, Refusal
from frugalfed.core.files import locked_when_free, write_bytes
from frugalfed.protocol.roster import Member, Roster

AUTHORITY_FILE = "ca.crt"
IDENTITY_FILE = "identity.key"
MEMBER_FILE = "member.json"
BUNDLE_SIGNATURE = ec.ECDSA(hashes.SHA384())


def identity_of(folder: Path) -> str:
    """The public half of the site's identity, which is made if there is none."""
    return _identity(folder).public_key().public_bytes_raw().hex()


def enrol(site: Path, bundle: Path) -> bool:
    """Sign the site's identity with its bundle's key. False if the bundle has no certificate."""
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
    identity = identity_of(folder)
    signature = signer.sign(_of_identity(identity), BUNDLE_SIGNATURE).hex()
    member = Member(name="", certificate=certificate, identity=identity, signature=signature)
    write_bytes(folder / MEMBER_FILE, member.model_dump_json().encode())
    return True


def signed(folder: Path, run: str, member: Member) -> Member:
    """The site's own entry in that run's roster, with all that vouches for its masking key."""
    vouching = {
        "identity": identity_of(folder),
        "key_signature": _identity(folder).sign(_of_key(run, member.key)).hex(),
    }
    if not (folder / AUTHORITY_FILE).exists():
        return member.model_copy(update=vouching)
    if not (folder / MEMBER_FILE).exists():
        raise Refusal(
            "Its bundle has no site.crt, which secure sums need. The operator makes it with "
            "`frugalfed federation upgrade`; then start the site again."
        )
    enrolled = Member.model_validate_json((folder / MEMBER_FILE).read_bytes())
    if enrolled.identity != vouching["identity"]:
        raise Refusal("Its identity is new. Start the site again, or run `frugalfed site enrol`.")
    return enrolled.model_copy(update={"name": member.name, "key": member.key, **vouching})


def check_roster(folder: Path, run: str, roster: Roster) -> None:
    """Refuse a masking key that is not its site's. An enrolled site also checks certificates."""
    authority = None
    if (folder / AUTHORITY_FILE).exists():
        authority = x509.load_pem_x509_certificate((folder / AUTHORITY_FILE).read_bytes())
    for number, member in enumerate(roster, 1):
        try:
            identity = Ed25519PublicKey.from_public_bytes(bytes.fromhex(member.identity))
            identity.verify(bytes.fromhex(member.key_signature), _of_key(run, member.key))
        except (ValueError, InvalidSignature):
            raise Refusal(
                f"Site {number} of the roster has not signed its masking key for this run. "
                "The key has been swapped."
            ) from None
        try:
            if authority is not None:
                _check_certificate(member, authority)
        except (ValueError, TypeError, InvalidSignature, x509.ExtensionNotFound):
            raise Refusal(
                f"The federation's authority does not vouch for site {number} of the roster. "
                "That site must run `frugalfed site enrol`, or its identity has been swapped."
            ) from None


def _check_certificate(member: Member, authority: x509.Certificate) -> None:
    certificate = x509.load_pem_x509_certificate((member.certificate or "").encode())
    certificate.verify_directly_issued_by(authority)
    names = [each.value for each in certificate.subject.get_attributes_for_oid(NameOID.USER_ID)]
    # The server's own certificate is from the same authority.
    uses = certificate.extensions.get_extension_for_class(x509.ExtendedKeyUsage).value
    key = certificate.public_key()
    is_site = names == [member.name] and ExtendedKeyUsageOID.CLIENT_AUTH in uses
    if not (is_site and isinstance(key, ec.EllipticCurvePublicKey)):
        raise ValueError("It is not that site's certificate.")
    key.verify(bytes.fromhex(member.signature), _of_identity(member.identity), BUNDLE_SIGNATURE)


def _identity(folder: Path) -> Ed25519PrivateKey:
    """One that is lost or damaged is replaced, and the other sites then confirm a new roster."""
    file = folder / IDENTITY_FILE
    with locked_when_free(folder / ".identity.lock"):
        try:
            return Ed25519PrivateKey.from_private_bytes(file.read_bytes())
        except (FileNotFoundError, ValueError):
            identity = Ed25519PrivateKey.generate()
            write_bytes(file, identity.private_bytes_raw(), private=True)
            return identity


def _of_identity(identity: str) -> bytes:
    return f"frugalfed identity {identity}".encode()


def _of_key(run: str, key: str) -> bytes:
    return f"frugalfed masking key {key} of run {run}".encode()
