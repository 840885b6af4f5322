"""A server certificate with a CA of its own, and the test of when it needs replacing.

The CA's key signs once and is thrown away, so nobody can mint another certificate that the API
server would trust.
"""

import ipaddress
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

LIFETIME = timedelta(days=3650)
_CLOCK_SKEW = timedelta(hours=1)
_RENEW_WITH_LEFT = 1 / 3
_PEM = serialization.Encoding.PEM


@dataclass(frozen=True)
class Bundle:
    """PEM texts. `ca` may hold several certificates."""

    ca: bytes
    certificate: bytes
    key: bytes


def new_key() -> ec.EllipticCurvePrivateKey:
    return ec.generate_private_key(ec.SECP256R1())


def key_pem(key: ec.EllipticCurvePrivateKey) -> bytes:
    form = serialization.PrivateFormat.TraditionalOpenSSL
    return key.private_bytes(_PEM, form, serialization.NoEncryption())


def issue(hosts: Sequence[str], now: datetime, lifetime: timedelta = LIFETIME) -> Bundle:
    """A new CA, and its certificate for `hosts`, which are DNS names or IP addresses."""
    ca_key, key = new_key(), new_key()
    ca_name = _name(f"pyroclast-ca-{x509.random_serial_number() % 16**12:012x}")
    common = (
        x509.CertificateBuilder()
        .issuer_name(ca_name)
        .not_valid_before(now - _CLOCK_SKEW)
        .not_valid_after(now + lifetime)
        .add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_public_key(ca_key.public_key()), False
        )
    )
    ca = _subject(common, ca_name, ca_key, is_ca=True)
    server = (
        _subject(common, _name(hosts[0][:64]), key, is_ca=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), False)
        .add_extension(x509.SubjectAlternativeName(map(_alternative_name, hosts)), False)
    )
    ca_pem, server_pem = (
        each.sign(ca_key, hashes.SHA256()).public_bytes(_PEM) for each in (ca, server)
    )
    return Bundle(ca_pem, server_pem, key_pem(key))


def renewal_reason(bundle: Bundle, hosts: Sequence[str], now: datetime) -> str | None:
    """Why the bundle must be replaced, or None if it will do."""
    try:
        certificate = x509.load_pem_x509_certificate(bundle.certificate)
        key = serialization.load_pem_private_key(bundle.key, None)
        covered = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    except (ValueError, TypeError, UnsupportedAlgorithm, x509.ExtensionNotFound):
        return "the certificate or its key is unreadable"
    if key.public_key() != certificate.public_key():
        return "the key does not match the certificate"
    if missing := [host for host in hosts if _alternative_name(host) not in covered]:
        return f"the certificate does not cover {', '.join(missing)}"
    signer = next((ca for ca in _certificates(bundle.ca) if _signed(certificate, ca)), None)
    if signer is None:
        return "the CA did not sign the certificate"
    for each in (certificate, signer):
        start, end = each.not_valid_before_utc, each.not_valid_after_utc
        if not start <= now < end - (end - start) * _RENEW_WITH_LEFT:
            return f"the certificate is valid from {start:%Y-%m-%d} to {end:%Y-%m-%d}"
    return None


def renew(
    old: Bundle, hosts: Sequence[str], now: datetime, lifetime: timedelta = LIFETIME
) -> Bundle:
    """A new bundle that still trusts the old CAs, as replicas serve the old certificate a while.

    Only the two latest stay, so trust in a replaced key does end.
    """
    new = issue(hosts, now, lifetime)
    kept = [ca.public_bytes(_PEM) for ca in _certificates(old.ca) if now < ca.not_valid_after_utc]
    return Bundle(b"".join([new.ca, *kept[:2]]), new.certificate, new.key)


def _subject(
    builder: x509.CertificateBuilder,
    name: x509.Name,
    key: ec.EllipticCurvePrivateKey,
    *,
    is_ca: bool,
) -> x509.CertificateBuilder:
    usage = x509.KeyUsage(
        digital_signature=True,
        key_cert_sign=is_ca,
        crl_sign=False,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
    return (
        builder.subject_name(name)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .add_extension(x509.BasicConstraints(is_ca, 0 if is_ca else None), True)
        .add_extension(usage, True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)
    )


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def _alternative_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _certificates(pem: bytes) -> list[x509.Certificate]:
    try:
        return x509.load_pem_x509_certificates(pem)
    except ValueError:
        return []


def _signed(certificate: x509.Certificate, ca: x509.Certificate) -> bool:
    try:
        certificate.verify_directly_issued_by(ca)
    except (ValueError, TypeError, InvalidSignature):
        return False
    return True
