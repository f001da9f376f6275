"""The supervisor's pure core, driven by hypothesis."""

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from botkit.actors.lifecycle import TRANSITIONS, Halted, Lifecycle, Lingering, step

reached = set()


class Supervising(RuleBasedStateMachine):
    """`work` is what the supervisor's task is doing. `dirty` is whether actors have run, or a
    look has found something live, since the last clean-up."""

    def __init__(self):
        super().__init__()
        self.state, self.work = Lifecycle(), None
        self.dirty, self.latched, self.owes_a_clean_up, self.lingering = True, False, False, 0
        self.just_seen_clean = False

    def signal(self, signal):
        before = self.state
        self.state, actions = step(before, signal)
        for action in actions:
            reached.add((before.phase, action))
            if action == "run actors":
                assert before.phase == "new" or not self.dirty
                assert not any([self.latched, self.lingering, self.owes_a_clean_up])
                self.dirty = True
            elif action == "finish":
                assert self.just_seen_clean
                assert not self.dirty
            elif action == "clean up":
                assert self.work != "run actors" or signal == "actors ended"
            if action in ("run actors", "end branches", "clean up", "wait", "look once more"):
                self.work = action
        self.work, self.just_seen_clean = None if "finish" in actions else self.work, False

    @precondition(lambda self: not self.state.started)
    @rule()
    def start(self):
        self.signal("start")

    @rule(latched=st.booleans())
    def halt(self, latched):
        self.latched |= latched
        self.owes_a_clean_up |= self.state.phase == "running"
        self.signal(Halted("why", latched))

    @rule()
    def resume(self):
        self.latched = False
        self.signal("resume")

    @rule(order=st.sampled_from(["recovered", "recovered", "stop"]))
    def order(self, order):
        self.signal(order)

    @precondition(lambda self: self.state.phase == "ending" or self.lingering)
    @rule(actors=st.integers(0, 1))
    def an_actor_is_cut_off_or_ends(self, actors):
        self.lingering = actors
        self.signal(Lingering(actors))

    @precondition(lambda self: self.work and self.state.phase != "running")
    @rule(clean=st.booleans())
    def work_ends(self, clean):
        if self.work in ("run actors", "end branches"):
            self.signal("actors ended")
        elif self.work == "clean up" or (self.work == "look once more" and clean):
            self.dirty, self.owes_a_clean_up, self.just_seen_clean = False, False, True
            self.signal("clean")
        elif not clean:
            self.dirty = True
            self.signal("not clean")

    @invariant()
    def no_halt_is_lost(self):
        assert self.latched == bool(self.state.halt and self.state.halt.latched)
        assert not (self.state.phase == "running" and self.state.halt)

    @invariant()
    def only_what_is_clean_is_halted_or_stopped(self):
        assert not (self.dirty and self.state.phase in ("halted", "checking", "stopped"))

    def teardown(self):
        """A stop ends it from any state."""
        self.signal("stop")
        self.signal("start")
        for _ in range(3):
            if self.state.started:
                self.work_ends(clean=True)
        assert self.state.phase == "stopped"


def test_the_supervisors_core():
    Supervising.TestCase().runTest()
    every_action = {action for _, actions in TRANSITIONS.values() for action in actions}
    assert {action for _, action in reached} >= every_action
    assert {("halted", "report undone"), ("checking", "report undone")} <= reached
