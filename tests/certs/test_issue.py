"""Making certificates, and telling when they are due."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.x509.verification import PolicyBuilder, Store, VerificationError

from certs.issue import Bundle, issue, renew, renewal_reason

NOW = datetime(2030, 1, 1, tzinfo=UTC)
HOSTS = ["webhook.example.svc", "127.0.0.1"]
GOOD, OTHER = (issue(HOSTS, NOW, timedelta(days=90)) for _ in range(2))


def trusts(ca, certificate):
    policy = PolicyBuilder().store(Store(x509.load_pem_x509_certificates(ca))).time(NOW)
    verifier = policy.build_server_verifier(x509.DNSName(HOSTS[0]))
    try:
        return bool(verifier.verify(x509.load_pem_x509_certificate(certificate), []))
    except VerificationError:
        return False


def test_a_certificate_passes_strict_verification_under_its_own_ca_only():
    assert trusts(GOOD.ca, GOOD.certificate)
    assert not trusts(OTHER.ca, GOOD.certificate)


@pytest.mark.parametrize(("days", "due"), [(-1, True), (0, False), (59, False), (61, True)])
def test_renewal_is_due_outside_the_first_two_thirds_of_its_life(days, due):
    assert bool(renewal_reason(GOOD, HOSTS, NOW + timedelta(days=days))) == due


@pytest.mark.parametrize(
    ("bundle", "hosts", "reason"),
    [
        (Bundle(b"", b"", b""), HOSTS, "unreadable"),
        (replace(GOOD, key=b"junk"), HOSTS, "unreadable"),
        (replace(GOOD, key=OTHER.key), HOSTS, "does not match"),
        (replace(GOOD, ca=OTHER.ca), HOSTS, "did not sign"),
        (replace(GOOD, ca=b"junk"), HOSTS, "did not sign"),
        (GOOD, [*HOSTS, "::1"], "does not cover ::1"),
    ],
    ids=["empty", "bad key", "wrong key", "wrong CA", "bad CA", "new host"],
)
def test_a_bundle_that_would_not_work_is_due(bundle, hosts, reason):
    assert reason in renewal_reason(bundle, hosts, NOW)


def test_the_old_certificate_stays_trusted_for_two_renewals():
    bundle, trusted = GOOD, []
    for _ in range(3):
        bundle = renew(bundle, HOSTS, NOW)
        assert renewal_reason(bundle, HOSTS, NOW) is None
        trusted.append(trusts(bundle.ca, GOOD.certificate))

    assert trusted == [True, True, False]


def test_an_expired_ca_is_dropped():
    assert GOOD.ca not in renew(GOOD, HOSTS, NOW + timedelta(days=91)).ca
