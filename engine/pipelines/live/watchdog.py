"""Decides how long a submission may take before its worker is taken to be hung."""

LEAST_LIMIT_NS, TIMES_USUAL = 10**9, 5
_DECAY = 0.9


class Patience:
    """The time limit of one node: `TIMES_USUAL` times its usual time, and at least a second."""

    def __init__(self, planned_ns: int) -> None:
        self._planned_ns = planned_ns
        self._recent_ns = self._first_call_ns = self._unproved_ns = 0
        self._has_answered = False

    def limit_ns(self, *, is_first_call: bool) -> int:
        """A worker's first call may load a model, so it gets twice the longest first call so far."""
        usual_ns = max(self._planned_ns, self._recent_ns)
        first_ns = 2 * self._first_call_ns if is_first_call else 0
        return max(LEAST_LIMIT_NS, TIMES_USUAL * usual_ns, first_ns, self._unproved_ns)

    def answered(self, spent_ns: int, *, is_first_call: bool) -> None:
        self._has_answered, self._unproved_ns = True, 0
        if is_first_call:
            self._first_call_ns = max(self._first_call_ns, spent_ns)
            self._unproved_ns = 2 * spent_ns  # The second call shows whether it is always so slow.
        else:
            self._recent_ns = max(spent_ns, round(self._recent_ns * _DECAY))

    def expired(self, limit_ns: int) -> None:
        """A node that has never answered may only be far slower than planned, so its limit doubles."""
        if not self._has_answered:
            self._unproved_ns = max(self._unproved_ns, 2 * limit_ns)
