"""Makes a certificate authority, and has it sign a server's certificate. Each is a PEM with its key.

As a script it prints an authority. Given hosts, and an authority on standard input, it prints a server.
"""

import ipaddress
import sys
from collections.abc import Iterable
from datetime import datetime, timezone

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID

# They are pinned, so dates would add nothing but a way for a device with no clock to fail.
_FIRST = datetime(1970, 1, 1, tzinfo=timezone.utc)
_LAST = datetime(9999, 12, 31, 23, 59, 59, tzinfo=timezone.utc)


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, text)])


_AUTHORITY = _name("Lowtide CA")


def _draft(subject: x509.Name, key: ec.EllipticCurvePrivateKey) -> x509.CertificateBuilder:
    return x509.CertificateBuilder(
        _AUTHORITY, subject, key.public_key(), x509.random_serial_number(), _FIRST, _LAST
    )


def _pem(
    draft: x509.CertificateBuilder, key: ec.EllipticCurvePrivateKey, signer: ec.EllipticCurvePrivateKey
) -> str:
    encoding = serialization.Encoding.PEM
    secret = key.private_bytes(encoding, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return (draft.sign(signer, hashes.SHA256()).public_bytes(encoding) + secret).decode()


def new_authority() -> str:
    key = ec.generate_private_key(ec.SECP256R1())
    only_signs_certificates = x509.KeyUsage(False, False, False, False, False, True, False, False, False)
    draft = (
        _draft(_AUTHORITY, key)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(only_signs_certificates, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )
    return _pem(draft, key, key)


def _alternative_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def new_server(authority: str, hosts: Iterable[str]) -> str:
    signer = serialization.load_pem_private_key(authority.encode(), None)
    assert isinstance(signer, ec.EllipticCurvePrivateKey)
    key = ec.generate_private_key(ec.SECP256R1())
    draft = (
        _draft(_name("Lowtide coordinator"), key)
        .add_extension(x509.SubjectAlternativeName(map(_alternative_name, hosts)), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), critical=False
        )
    )
    return _pem(draft, key, signer)


if __name__ == "__main__":
    print(new_server(sys.stdin.read(), sys.argv[1:]) if sys.argv[1:] else new_authority(), end="")
