"""Reading a streamed reply."""

import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rigbench.loadgen.request import Request, Window

HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n"
USAGE = {"choices": [], "usage": {"prompt_tokens": 9, "completion_tokens": 5}}


def delta(finish_reason=None, **fields):
    return {"choices": [{"delta": fields, "finish_reason": finish_reason}]}


def event(content, ending=b"\n"):
    data = (
        content if isinstance(content, bytes) else json.dumps(content, ensure_ascii=False).encode()
    )
    return b"data: " + data + ending * 2


def read(*pieces):
    """A piece arrives each second from 1 on, and the window is from 2.5 to 4.5."""
    request = Request(2.5, Window(2.5, 4.5))
    request.due = 0.0
    for moment, piece in enumerate([*pieces, b""], 1):
        request.receive(piece, moment)
    assert request.is_over
    return request, [*request.gaps]


def streamed(*contents):
    return read(HEAD + b"\r\n", *map(event, contents))


@pytest.mark.parametrize("name", ["content", "reasoning", "reasoning_content", "tool_calls"])
def test_times_are_of_the_chunks_that_say_something(name):
    said = delta(**{name: "x"})
    role, empty = delta(role="assistant", content=None), delta(content="")
    request, gaps = streamed(role, said, said, empty, said, delta("length"), USAGE, b"[DONE]")
    assert (request.error, request.ttft_s, request.latency_s) == (None, 3, 6)
    assert (request.tpot_s, gaps) == (3 / 4, [1, 2])
    assert (request.chunks, request.chunks_in_window, request.output_tokens) == (3, 2, 5)


def test_text_in_the_style_of_completions_is_content():
    request, _ = streamed({"choices": [{"text": ""}]}, {"choices": [{"text": "x"}]}, delta("stop"))
    assert (request.error, request.ttft_s) == (None, 3)


def test_the_last_of_several_usages_counts_wherever_it_is():
    so_far = {**delta(content="x"), "usage": {"completion_tokens": 1}}
    request, _ = streamed(so_far, {**USAGE, **delta("length", content="x")})
    assert (request.error, request.input_tokens, request.output_tokens) == (None, 9, 5)


def test_a_reply_in_one_chunk_has_no_tpot():
    request, _ = streamed({**USAGE, **delta("stop", content="all five")})
    assert (request.error, request.tpot_s) == (None, None)


@pytest.mark.parametrize(
    ("last", "error"),
    [
        ({"error": {"message": "full"}}, "an error in the stream: full"),
        ({"error": "full"}, "an error in the stream: full"),
        ({"object": "error", "message": "full"}, "an error in the stream: full"),
        (
            b'{"error": "a "b""}',
            'the stream holds something other than a chunk: {"error": "a "b""}',
        ),
        (b"{}{}", "the stream holds something other than a chunk: {}{}"),
        ([1], "the stream holds something other than a chunk: [1]"),
        (delta("abort"), "the reply's finish reason is abort"),
        (b"[DONE]", "the stream ended without a finish reason"),
    ],
)
def test_an_error_behind_a_200_is_a_failure(last, error):
    assert streamed(delta(content="x"), last)[0].error == error


@pytest.mark.parametrize(
    ("reply", "error"),
    [
        (HEAD + b'\r\nerror: {"message": "full"}\n\n', "an error in the stream: full"),
        (HEAD + b'\r\n{"choices": []}', "the reply is not a stream: {'choices': []}"),
        (HEAD + b"\r\n" + event(delta("stop")), "the reply had no content"),
        (b'HTTP/1.0 422 X\r\n\r\n{\n"detail": "no"\n}', "HTTP 422: no"),
        (b"HTTP/1.1 502 X\r\nContent-Length: 0\r\n\r\n", "HTTP 502"),
        (b"SSH-2.0\r\n\r\n", "the reply cannot be read: it is not HTTP"),
        (b"HTTP/1.1 200", "the server closed the connection without an answer"),
    ],
)
def test_other_failures_say_what_came(reply, error):
    assert read(reply)[0].error == error


def cut(data, generator):
    places = sorted(generator.sample(range(1, len(data)), generator.randint(0, 40)))
    return [data[a:b] for a, b in zip([0, *places], [*places, len(data)], strict=True)]


@pytest.mark.parametrize("framing", ["chunked", "length", "close"])
def test_the_reply_is_the_same_however_it_is_cut(framing):
    generator = random.Random(framing)
    for _ in range(100):
        ending = generator.choice([b"\n", b"\r\n"])
        contents = [delta(content="é\u2028 0\r\n")] * 4 + [delta("length"), USAGE]
        body = b": ping\n\n" + b"".join(event(content, ending) for content in contents)
        header = {"length": b"Content-Length: %d\r\n" % len(body)}.get(framing, b"")
        if framing == "chunked":
            header = b"Transfer-Encoding: Chunked\r\n"
            chunks = [*cut(body, generator), b""]
            body = b"".join(b"%X;a=b\r\n%s\r\n" % (len(chunk), chunk) for chunk in chunks)
        whole = b"HTTP/1.1 100 Continue\r\n\r\n" + HEAD + header + b"\r\n" + body
        request = Request(0, Window())
        for piece in cut(whole, generator):
            request.receive(piece, 1)
        assert request.is_over == (framing != "close")
        request.receive(b"", 1)
        assert (request.error, request.chunks, request.output_tokens) == (None, 4, 5)


def test_a_read_may_hold_one_chunk_or_several_or_a_part_of_a_line():
    def framed(*chunks):
        return b"".join(b"%x\r\n%s\r\n" % (len(chunk), chunk) for chunk in chunks)

    x = event(delta(content="x"))
    pieces = [framed(x), framed(x, x), framed(x[:9]), framed(x[9:]), framed(x + x)]
    head = HEAD + b"transfer-encoding: chunked\r\n\r\n"
    request, gaps = read(head, *pieces, framed(event(delta("stop")), b""))
    assert (request.error, gaps) == (None, [1, 0, 2, 1, 0])


@settings(derandomize=True, max_examples=100, deadline=None)
@given(
    st.sampled_from([b"", HEAD + b"\r\ndata: ", HEAD + b"transfer-encoding: chunked\r\n\r\n"]),
    st.lists(st.binary(min_size=1, max_size=20) | st.just(b"\n"), max_size=8),
)
def test_any_bytes_are_a_failure_and_never_an_exception(head, pieces):
    assert read(*filter(None, [head]), *pieces)[0].error
