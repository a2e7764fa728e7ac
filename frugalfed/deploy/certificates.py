"""A federation's certificate authority, its server's certificate, and its sites' keys."""

import ipaddress
import secrets
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from frugalfed.core.errors import InputError
from frugalfed.core.files import write_bytes

AUTHORITY_DAYS, SERVER_DAYS = 20 * 365, 825
PEM, NO_PASSWORD = serialization.Encoding.PEM, serialization.NoEncryption()


def make_authority(folder: Path) -> None:
    key = _new_key(folder / "ca.key")
    name = _name(f"frugalfed authority {secrets.token_hex(4)}")
    builder = _builder(name, name, key.public_key(), AUTHORITY_DAYS)
    builder = builder.add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
    write_bytes(folder / "ca.crt", builder.sign(key, hashes.SHA384()).public_bytes(PEM))


def certify_server(authority: Path, server: Path, host: str, days: float = SERVER_DAYS) -> None:
    """Write `server.pem`: key and certificate in one file, so that renewing is one atomic write."""
    signer, issuer = _authority(authority)
    key = ec.generate_private_key(ec.SECP256R1())
    # Flower's own processes reach the SuperLink at 127.0.0.1, with the same certificate.
    names = x509.SubjectAlternativeName(map(_general_name, dict.fromkeys((host, "127.0.0.1"))))
    certificate = (
        _builder(_name("frugalfed server"), issuer, key.public_key(), days)
        .add_extension(names, critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), False
        )
        .sign(signer, hashes.SHA384())
    )
    private = key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, NO_PASSWORD)
    write_bytes(server / "server.pem", certificate.public_bytes(PEM) + private, private=True)


def certify_site(authority: Path, file: Path, name: str, public_key: str) -> None:
    """With it, other sites can tell that a masking key is this site's."""
    signer, issuer = _authority(authority)
    key = serialization.load_ssh_public_key(public_key.encode())
    assert isinstance(key, ec.EllipticCurvePublicKey)  # as `make_site_key` makes it
    subject = x509.Name([x509.NameAttribute(NameOID.USER_ID, name)])
    certificate = (
        _builder(subject, issuer, key, AUTHORITY_DAYS)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH]), critical=False)
        .sign(signer, hashes.SHA384())
    )
    write_bytes(file, certificate.public_bytes(PEM))


def _authority(authority: Path) -> tuple[ec.EllipticCurvePrivateKey, x509.Name]:
    signer = serialization.load_pem_private_key((authority / "ca.key").read_bytes(), None)
    if not isinstance(signer, ec.EllipticCurvePrivateKey):
        raise InputError(f"{authority / 'ca.key'} is not this federation's key. Restore it.")
    issuer = x509.load_pem_x509_certificate((authority / "ca.crt").read_bytes()).subject
    return signer, issuer


def expiry(certificate: Path) -> datetime:
    return x509.load_pem_x509_certificate(certificate.read_bytes()).not_valid_after_utc


def make_site_key(path: Path) -> str:
    """Write a private key of the kind that Flower takes, and return its public half."""
    key = ec.generate_private_key(ec.SECP384R1())
    write_bytes(
        path, key.private_bytes(PEM, serialization.PrivateFormat.OpenSSH, NO_PASSWORD), True
    )
    public = key.public_key().public_bytes(
        serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH
    )
    return public.decode()


def check(certificate: Path) -> None:
    try:
        expiry(certificate)
    except ValueError:
        raise InputError(f"{certificate} is damaged. Ask the operator for it again.") from None


def read_site_key(path: Path) -> ec.EllipticCurvePrivateKey:
    with suppress(ValueError, TypeError):
        key = serialization.load_ssh_private_key(path.read_bytes(), None)
        if isinstance(key, ec.EllipticCurvePrivateKey):
            return key
    raise InputError(f"{path} is damaged. Ask the operator for the bundle again.")


def _new_key(path: Path) -> ec.EllipticCurvePrivateKey:
    key = ec.generate_private_key(ec.SECP384R1())
    write_bytes(path, key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, NO_PASSWORD), True)
    return key


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])


def _general_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _builder(
    subject: x509.Name, issuer: x509.Name, key: ec.EllipticCurvePublicKey, days: float
) -> x509.CertificateBuilder:
    now, signs = datetime.now(UTC), subject == issuer
    usage = x509.KeyUsage(not signs, False, False, False, False, signs, signs, False, False)
    return (
        x509.CertificateBuilder(issuer, subject, key, x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + timedelta(days=days))
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key), critical=False)
    )
