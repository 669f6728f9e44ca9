"""Telling, from the sizes and times of a stream's pieces, that its lines waited in a buffer.

A program may also print much at once, or last of all. What that could explain is only a doubt.
"""

from __future__ import annotations

ACCURACY_S = 0.01  # Of an edge. Pieces that are closer than this are one burst.
_PAUSE_S = 0.05  # A flood of output goes on sooner than this.
_EXITING_S = 0.25  # From the last flush to the end of a process.
_C_BUFFER = 4096
_PYTHON_BUFFER = range(8192 - 400, 8192 + 400)  # It is emptied after a write, so its size varies.
Sign = tuple[str, str, float]  # `held` or `doubted`, a phase, and how late its edge may be.


class BufferSigns:
    def __init__(self) -> None:
        self._waits: dict[tuple[str, str], float] = {}  # The longest for each verb and phase.
        self._last_edges: set[tuple[str, str]] = set()
        self._burst_s = self._wait_s = 0.0
        self._lines = self._bursts = self._paused_blocks = 0
        self._is_block = self._is_cut = False  # Of the last piece.
        self._only_blocks = True
        self._held: list[Sign] = []

    def see(self, data: bytes, waited_s: float, edges: set[tuple[str, str]]) -> None:
        """`waited_s` has passed since the piece before. An edge is a verb and a phase."""
        is_after_pause, wait_before_s = waited_s > _PAUSE_S, self._wait_s
        self._burst_s += waited_s
        if self._burst_s > ACCURACY_S or not self._bursts:
            self._only_blocks &= self._is_block or not self._bursts
            self._paused_blocks += self._is_block and is_after_pause
            self._bursts, self._burst_s, self._wait_s = self._bursts + 1, 0.0, waited_s
        if self._is_cut and is_after_pause:  # Only a full buffer stops amid a line at such a size.
            for some, wait_s in ((self._last_edges, wait_before_s), (edges, waited_s)):
                self._held += [("held", name, wait_s) for _, name in some]
        for edge in edges:
            self._waits[edge] = max(self._waits.get(edge, 0.0), self._wait_s)
        self._last_edges = edges
        self._lines += data.count(b"\n")
        is_full = len(data) % _C_BUFFER == 0
        self._is_cut = is_full and not data.endswith(b"\n")
        self._is_block = is_full or len(data) in _PYTHON_BUFFER

    def at_exit(self, quiet_s: float) -> list[Sign]:
        """The exit, `quiet_s` after the last piece, empties a buffer."""
        has_whole_run = any(
            verb == "begin" and ("end", n) in self._waits for verb, n in self._waits
        )
        is_rest = quiet_s < _EXITING_S and self._lines > 1
        is_sure = self._paused_blocks > 1 or (is_rest and self._bursts == 1 and has_whole_run)
        if not self._only_blocks or not (is_sure or is_rest):
            return self._held
        verb = "held" if is_sure else "doubted"
        return self._held + [(verb, name, wait_s) for (_, name), wait_s in self._waits.items()]
