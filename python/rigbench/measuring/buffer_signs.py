"""Telling, from the sizes and times of a stream's pieces, that its lines waited in a buffer."""

from __future__ import annotations

ACCURACY_S = 0.01  # Of an edge. Pieces that are closer than this are one burst.
EXITING_S = 0.25  # From the last flush to the end of a process.
_C_BUFFER = 4096
_PYTHON_BUFFER = range(8192 - 400, 8192 + 400)  # It is emptied after a write, so its size varies.
_ANY_BUFFER = range(3000, 2**17)
Sign = tuple[str, str, float]  # A verb of `Found`, a phase, and how late its edge may be.


class BufferSigns:
    def __init__(self) -> None:
        self._is_cut = False  # The last piece was a full buffer that ended amid a line.
        self._doubt: tuple[float, set[str]] | None = None  # It had Python's size: its wait, edges.
        self._bursts = self._burst_bytes = self._burst_lines = 0
        self._burst_s = self._pause_s = 0.0
        self._burst_names: set[str] = set()
        self._amid: set[str] = set()  # A line that opens a burst was more likely just printed.
        self._follows_block, self._only_blocks = False, True

    def see(self, data: bytes, waited_s: float, names: set[str], later: set[str]) -> list[Sign]:
        """`waited_s` has passed since the piece before, and `names` have an edge in this one.

        Those in `later` have one after its first line. Gives `held` or, if less sure, `bursty`.
        """
        signs: list[Sign] = []
        is_after_pause, lines = waited_s > ACCURACY_S, data.count(b"\n")
        if is_after_pause and self._doubt:  # A flood would have gone on without a pause.
            before_s, earlier = self._doubt
            signs += [("held", name, before_s) for name in earlier]
        if is_after_pause and len(data) % _C_BUFFER == 0:
            signs += [("held", name, waited_s) for name in names]
        elif is_after_pause and (self._is_cut or self._doubt):
            signs += [("held", name, waited_s) for name in later]
        is_pythons = is_after_pause and len(data) in _PYTHON_BUFFER and lines > 3
        self._doubt = (waited_s, names) if is_pythons else None
        self._is_cut = len(data) in (_C_BUFFER, 2 * _C_BUFFER) and not data.endswith(b"\n")

        if is_after_pause or not self._bursts:
            self._follows_block = self._burst_bytes in _ANY_BUFFER and self._burst_s < ACCURACY_S
            self._only_blocks &= self._follows_block or not self._bursts
            self._burst_bytes = self._burst_lines = 0
            self._bursts, self._burst_names, self._amid = self._bursts + 1, set(), set()
            self._burst_s, self._pause_s = 0.0, waited_s
        else:
            self._burst_s += waited_s
        amid = names if self._burst_lines else later
        self._amid |= amid
        self._burst_bytes += len(data)
        self._burst_lines += lines
        self._burst_names |= names
        if self._follows_block and self._burst_s < ACCURACY_S:
            signs += [("bursty", name, self._pause_s) for name in amid]
        return signs

    def at_exit(self, quiet_s: float) -> list[Sign]:
        """The exit, `quiet_s` after the last piece, empties a buffer.

        Gives `at_exit` if all the lines came only then, and `held` if all before came in blocks.
        """
        is_rest = quiet_s < EXITING_S and self._burst_s < ACCURACY_S and self._burst_lines > 1
        verb, names = ("at_exit", self._burst_names) if self._bursts == 1 else ("held", self._amid)
        return [(verb, name, self._pause_s) for name in names if is_rest and self._only_blocks]
