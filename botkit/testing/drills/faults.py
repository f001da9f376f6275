"""Every kind of fault that any bot can meet."""

from collections.abc import Awaitable, Callable, Mapping

from botkit.testing.drills import chain_faults, compound_faults, process_faults, provider_faults
from botkit.testing.drills.stage import Stage

KINDS: Mapping[str, Callable[[Stage], Awaitable[None]]] = {
    "blip": provider_faults.blip,
    "outage": provider_faults.outage,
    "slow provider": provider_faults.slow_provider,
    "metered provider": provider_faults.metered_provider,
    "batch cap": provider_faults.batch_cap,
    "range cap": provider_faults.range_cap,
    "lagging node": provider_faults.lagging_node,
    "frozen node": provider_faults.frozen_node,
    "lagging backend": provider_faults.lagging_backend,
    "pruned node": provider_faults.pruned_node,
    "failing method": provider_faults.failing_method,
    "shuffled replies": provider_faults.shuffled_replies,
    "empty answer": provider_faults.empty_answer,
    "head from the future": provider_faults.head_from_the_future,
    "lost send replies": provider_faults.lost_send_replies,
    "one transaction at a time": provider_faults.one_transaction_at_a_time,
    "dropped transactions": chain_faults.dropped_transactions,
    "stuck transactions": chain_faults.stuck_transactions,
    "fee spike": chain_faults.fee_spike,
    "reorg": chain_faults.reorg,
    "nonce reorg": chain_faults.nonce_reorg,
    "stranger with the key": chain_faults.stranger_with_the_key,
    "crash": process_faults.crash,
    "stuck actor": process_faults.stuck_actor,
    "death": process_faults.death,
    "death without state": process_faults.death_without_state,
    "stop": process_faults.stop,
    "operator's halt": process_faults.operators_halt,
    "impatient operator": process_faults.impatient_operator,
    "full disk": process_faults.full_disk,
    "halt in trouble": compound_faults.halt_in_trouble,
    "restart in a halt": compound_faults.restart_in_a_halt,
}
"""The faults that any bot can meet, by name. Each is awaited with a `Stage`."""
