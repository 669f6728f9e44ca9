"""Which lines open and close a phase. Each piece of output here arrives a second after the last."""

import random

import pytest

from rigbench.measuring.line_matcher import Matcher


def found(phases, pieces):
    """A piece is a text for stdout, or a pair of a stream and a text."""
    matcher = Matcher({name: dict(zip(("begin", "end"), pair)) for name, pair in phases.items()})
    every = matcher.start(0)
    for moment, piece in enumerate(pieces, 1):
        stream, text = piece if isinstance(piece, tuple) else (0, piece)
        every += matcher.feed(stream, text if isinstance(text, bytes) else text.encode(), moment, 0)
    return every + matcher.finish(99)


def runs(phases, pieces):
    """By name, each run's begin and end; or why the phase has no figures."""
    result, opened = {}, {}
    for verb, name, moment, _, text in found(phases, pieces):
        if verb == "begin":
            opened[name] = moment
        elif verb == "end":
            result.setdefault(name, []).append((opened.pop(name), moment))
        elif verb == "extend":
            result[name][-1] = (result[name][-1][0], moment)
        elif verb == "unmatched":
            result[name] = text
    return result


def lines(text):
    return [f"{word}\n" for word in text.split()]


@pytest.mark.parametrize(
    ("begin", "end", "pieces", "expected"),
    [
        ("^b$", "^e$", lines("x b x e x"), [(2, 4)]),
        (None, "^e$", lines("x e x e"), [(0, 2)]),
        ("^b$", None, lines("x b b"), [(2, 99)]),
        ("^b$", "^e$", lines("e b e e b e"), [(2, 3), (5, 6)]),
        ("^b$", "^e$", lines("b b b e"), [(1, 4)]),
        ("^b$", "^e$", lines("b b e e e"), [(1, 4)]),  # Two ranks.
        ("^-$", "^-$", lines("- x -"), [(1, 3)]),
        ("^-$", "^-$", lines("- - x -"), [(1, 2), (2, 4)]),
        ("^i", "^i2", lines("i0 i1 i2 i3"), [(1, 3)]),
        ("^b$", "^e$", ["b\r", "\n", "e\r\n"], [(1, 3)]),
        ("^b 1$", "^e$", ["\x1b[1;3", "2mb\x1b[0m 1\n", "\x1b[Ke\n"], [(2, 3)]),
        ("^b", "^e$", [(1, "b"), (0, "e\n"), (1, "e\n")], [(1, 2)]),
        ("^ü$", "^e$", [b"\xff\n\xc3", b"\xbc\n", "e"], [(2, 3)]),
        ("^ *0%", "100%", ["\r  0%|", "\r 50%|", "\r100%|", "\r100%|", "\n"], [(1, 3)]),
        ("^0/9$", "^9/9$", ["\r0/9", "\r5/9", "\b\b\b9/9", "\n"], [(1, 3)]),
        ("^Loading", "done$", ["Loading... ", "done\n"], [(1, 2)]),
        ("^b", r"^iter 6\b", ["b\n", "iter 6", "0\n", "it", "er 6:", "\n"], [(1, 5)]),
        ("^b(?!.*warm)", "^e", ["b ", "warm\n", "b\n", "e\n"], [(3, 4)]),
        ("^b", "e$", ["b\n", "x" * 2**20, " x" * 2**20, " e\n"], [(1, 4)]),
    ],
)
def test_the_runs_of_a_phase(begin, end, pieces, expected):
    assert runs({"p": (begin, end)}, pieces) == {"p": expected}


def test_phases_follow_overlap_and_nest():
    phases = {
        "train/epoch": ("^go", "^stop"),
        "train/first": (None, "^stop"),
        "train/rest": ("^stop", None),
        "load": (None, "^train"),
        "train": ("^train", "^done"),
        "late": ("^stop", None),
    }
    assert runs(phases, lines("go train go stop go stop done go")) == {
        "load": [(0, 2)],
        "train": [(2, 7)],
        "train/epoch": [(3, 4), (5, 6)],
        "train/first": [(2, 4)],
        "train/rest": [(4, 7)],
        "late": [(4, 99)],
    }


@pytest.mark.parametrize(
    ("begin", "end", "pieces", "said"),
    [
        ("^b", "^e", [], "matches its begin, `^b`; the workload printed nothing"),
        ("^b", "^e", lines("b x"), "matches its end, `^e`; see the trial's stdout.log"),
        ("^b", "^e", lines("e b"), "matches its end, `^e`, after its begin"),
        ("^b", "^e", lines("b e b"), "matches its end, `^e`, after its last begin"),
        ("^-", "^-", lines("-"), "matches its end, `^-`, after its begin"),
        ("^iter", None, ["INFO iter 0\n"], "one matches `iter`"),
        ("^iter", None, ["Iter 0\n"], "one matches `(?i)^iter`"),
        ("iter 0", None, ["iter    0\n"], r"one matches `iter\s+0`"),
        ("Epoch [1/3]", None, ["Epoch [1/3]\n"], r"one matches `Epoch \[1/3\]`"),
    ],
)
def test_a_pattern_that_does_not_match_is_said(begin, end, pieces, said):
    assert said in runs({"p": (begin, end)}, pieces)["p"]


def test_an_inner_phase_is_not_cut_off_by_the_outer_one():
    result = runs({"a": ("^A", "^Z"), "a/b": ("^b", "^e")}, lines("A b Z e"))
    assert result == {"a": [(1, 3)], "a/b": "no line inside 'a' matches its end, `^e`"}


def signs(pieces, begin="^b", exiting_s=0.02):
    """The pieces come a second apart, and the exit soon after the last."""
    matcher = Matcher({"p": {"begin": begin, "end": "^e"}})
    matcher.start(0)
    for moment, piece in enumerate(pieces, 1):
        matcher.feed(0, piece.encode(), moment, 0)
    every = matcher.finish(len(pieces) + exiting_s)
    return {(each.verb, each.lag_s) for each in every if each.verb in ("held", "doubted")}


PYTHONS_BLOCK = "step\n" * 1630


@pytest.mark.parametrize(
    ("pieces", "begin", "verb"),
    [
        (["x\n", "b\n" + "x" * 4094, "\ne\n"], "^b", "held"),
        (["b\n", "x\n" * 2047 + "xx", "\ne\n"], "^b", "held"),  # The rest of the buffer.
        (["b\n" + PYTHONS_BLOCK, PYTHONS_BLOCK, "e\n"], "^b", "held"),
        (["b\nx\ne\n"], "^b", "held"),
        (["b\n" + PYTHONS_BLOCK, "e\n"], "^b", "doubted"),
        (["x\ne\n"], None, "doubted"),
        (["e\n"], None, None),
        (["b\n", "x\n" * 2**15, "e\n"], "^b", None),
        (["b\n", PYTHONS_BLOCK, PYTHONS_BLOCK, "x\ne\nx\n"], "^b", None),
    ],
)
def test_the_signs_of_a_buffer(pieces, begin, verb):
    assert signs(pieces, begin) == ({(verb, 1)} if verb else set())


def test_no_size_of_a_dump_before_the_begin_or_of_a_burst_at_the_end_is_taken_for_a_buffer():
    for size in (*range(2, 20_000, 37), 4096, 8192, 2**16):
        dump = ("key: 1\n" * size)[: size - 2][:-1] + "\n"
        for pieces in ([f"{dump}b\n", f"{dump}e\n"], [f"b\n{dump}", "x\ne\nx\n"]):
            assert ("held", 1) not in signs(pieces), size


def test_where_the_output_is_cut_changes_no_edge():
    rng = random.Random(15)
    phases = {"a": (r"^é 1\b", "^é 12$"), "a/b": ("^x", "^x"), "c": (None, "2$")}
    words = ["é 1", "é 12", "é 123", "x", "\x1b[31mx\x1b[0m", "", "y é 1"]

    def edges(pieces):
        every = found(phases, pieces)
        kept = (each for each in every if each.verb in ("begin", "end", "extend", "unmatched"))
        return sorted((each.name, each.verb) for each in kept)

    for _ in range(300):
        text = "".join(rng.choice(words) + rng.choice(["\n", "\r\n", "\r"]) for _ in range(12))
        data = text.encode()
        cuts = sorted(rng.sample(range(1, len(data)), rng.randrange(1, 11)))
        assert edges([data[a:b] for a, b in zip([0, *cuts], [*cuts, None])]) == edges([data]), text
