"""Authorities and certificates, made when a test first asks for them."""
import datetime
import functools
import ipaddress
import itertools
import ssl
import tempfile
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

FOLDER = tempfile.TemporaryDirectory(prefix="curfew-certificates")
SERIALS = itertools.count(1)
HTTP1, HTTP2 = "http/1.1", "h2"


def alternative_name(name):
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name)


class Identity:
    """`cert` and `key` are paths. The certificate's file holds its chain, up to but without the root."""

    def __init__(self, *names, issuer=None, is_authority=False, expired=False, key=None):
        self.private_key = key or ec.generate_private_key(ec.SECP256R1())
        self.subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, names[0])])
        signer, serial, now = issuer or self, next(SERIALS), datetime.datetime.utcnow()
        builder = x509.CertificateBuilder(
            signer.subject, self.subject, self.private_key.public_key(), serial,
            now - datetime.timedelta(days=2), now + datetime.timedelta(days=-1 if expired else 1))
        builder = builder.add_extension(x509.BasicConstraints(is_authority, None), critical=True)
        if not is_authority:
            builder = builder.add_extension(x509.SubjectAlternativeName(map(alternative_name, names)), critical=False)
        certificate = builder.sign(signer.private_key, hashes.SHA256())
        self.der, pem = (certificate.public_bytes(serialization.Encoding[form]) for form in ("DER", "PEM"))
        self.chain = pem + issuer.chain if issuer else b""
        self.cert, self.key = f"{FOLDER.name}/{serial}.pem", f"{FOLDER.name}/{serial}.key"
        self.files = {"cert": self.cert, "key": self.key}
        Path(self.cert).write_bytes(self.chain or pem)
        Path(self.key).write_bytes(self.key_bytes(serialization.NoEncryption()))

    def key_bytes(self, encryption):
        return self.private_key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, encryption)

    def issue(self, *names, **options):
        return Identity(*names, issuer=self, **options)


@functools.cache
def authority(name="Test authority"):
    return Identity(name, is_authority=True)


@functools.cache
def localhost():
    return authority().issue("localhost", "127.0.0.1")


def tls_listener():
    return {"listen": [{"tls": localhost().files}]}


def trusting():
    """The keys of an upstream that trusts authority()."""
    return {"tls": {"ca": authority().cert}}


def configure(context, protocols, identity, version):
    context.set_alpn_protocols(protocols)
    if identity:
        context.load_cert_chain(identity.cert, identity.key)
    if version:
        context.minimum_version = context.maximum_version = version
    return context


def client_context(*protocols, identity=None, version=None):
    return configure(ssl.create_default_context(cafile=authority().cert), protocols, identity, version)


def server_context(*protocols, identity=None, version=None, client_ca=None):
    context = configure(ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), protocols, identity or localhost(), version)
    if client_ca:
        context.verify_mode = ssl.CERT_REQUIRED
        context.load_verify_locations(client_ca.cert)
    return context
