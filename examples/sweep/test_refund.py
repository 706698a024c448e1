from plain import FixedRefund

from ace.app import api


def test_refund():
    api.sweep(FixedRefund).assert_passed()
