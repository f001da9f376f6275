"""Faults of the quoter's, and false alarms of its checkers, that a seed found."""

from botkit.testing import Trouble, drill
from bots.quoter.cli import bot


def test_cancels_that_were_bid_up_in_a_fee_spike_with_little_ether_get_a_serious_tip():
    script = [
        Trouble(30, "halt in trouble", 7, 4300, cue="offers.cancelled"),
        Trouble(69.4, "trade", 0, 61133),
        Trouble(74.5, "low ether", 207, 33773),
    ]
    report = drill(bot, 1074, script=script)
    assert (report.violation, "a bump" in report.paths) == (None, True)


def test_it_halts_while_a_node_refuses_everything_and_its_cancels_fill_the_budget():
    report = drill(bot, 2052, script=[Trouble(30, "stop during a fault", 214, 19161)])
    assert (report.violation, report.halts > 0) == (None, True)


def test_a_node_that_drags_does_not_hold_up_the_halt_for_an_api_that_is_down():
    script = [Trouble(30, "outage", 90, 14068), Trouble(139.9, "outage", 143, 51770, cue="tx.sent")]
    report = drill(bot, 2193, script=script)
    assert (report.violation, report.halts > 1) == (None, True)


def test_a_ladder_that_waits_for_the_bootstraps_cash_is_not_suspended():
    script = [Trouble(30, "trade", 0, 59029), Trouble(455.9, "fill before the cancel", 6, 13383)]
    report = drill(bot, 2273, script=script)
    assert report.violation is None


def test_a_market_that_cannot_be_read_counts_alike_for_the_planner_and_the_publisher():
    lost_journal = Trouble(30, "death without state", 6, 35946)
    report = drill(
        bot, 2289, script=[lost_journal, Trouble(869, "failing contract read", 225, 40215)]
    )
    assert report.violation is None


def test_it_notices_a_frozen_node_while_a_stuck_cancel_fills_a_small_budget():
    script = [
        Trouble(0, "metered provider", 225, 30961),
        Trouble(29.4, "trade", 0, 18577),
        Trouble(30, "frozen node", 6, 61302),
    ]
    report = drill(bot, 2378, script=script)
    assert (report.violation, report.halts > 0) == (None, True)


def test_the_wait_after_an_outage_is_counted_from_its_clean_up():
    script = [
        Trouble(30, "low ether", 230, 1),
        Trouble(40, "trade", 0, 1),
        Trouble(600, "outage", 205, 31475),
    ]
    assert drill(bot, 4153, script=script).violation is None


def test_a_suspended_market_keeps_its_claim_on_the_cash():
    script = [Trouble(240, "failing contract read", 235, 60373)]
    assert drill(bot, 4, script=script).violation is None


def test_a_rate_that_drifts_slowly_is_a_cause_for_a_new_nonce():
    assert drill(bot, 4185).violation is None  # it takes most of two hours to pass a tolerance
