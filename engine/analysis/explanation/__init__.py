"""Explains where a plan's time goes, what limits it, and what would help. Every time is simulated."""

from streamplan.analysis.explanation.assemble import Explanation, explain_invalid, explain_playback
from streamplan.analysis.explanation.resolving import Effort

__all__ = ["Effort", "Explanation", "explain_invalid", "explain_playback"]
