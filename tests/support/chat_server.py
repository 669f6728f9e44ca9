"""A server of OpenAI's streaming chat API, with known timing and chosen faults.

    python chat_server.py --ttft 0.2 --tpot 0.02 --log truth.jsonl     # On $RIGBENCH_PORT.

The log has a line for each launch and each reply, with the true times by the monotonic clock.
"""

import argparse
import asyncio
import contextlib
import json
import os
import shlex
import ssl
import sys
import time
from pathlib import Path

TEMPLATE_TOKENS = 24
TOKENS_PER_WORD = 1.25
CHUNKED = b"Transfer-Encoding: chunked\r\n\r\n"


def command(**options):
    """A shell's line that starts it. An option that is True is a switch."""
    words = [sys.executable, "-I", "-S", __file__]
    for name, value in options.items():
        words += [f"--{name.replace('_', '-')}", *([] if value is True else [str(value)])]
    return shlex.join(words)


@contextlib.contextmanager
def running(line):
    """Starts what `command` gave on a free port, and yields that. It must last the block."""
    import subprocess  # The server itself starts sooner without it.

    with subprocess.Popen([*shlex.split(line), "--port", "0"], stdout=subprocess.PIPE) as process:
        try:
            yield int(process.stdout.readline().split()[-1])
            assert process.poll() is None
        finally:
            process.terminate()


def logged(path, event="reply"):
    lines = Path(path).read_text().splitlines() if Path(path).exists() else []
    return [line for line in map(json.loads, lines) if line["event"] == event]


def parse_options(arguments=None):
    parser = argparse.ArgumentParser()
    add = parser.add_argument
    add("--port", type=int, default=os.environ.get("RIGBENCH_PORT", "0"))
    add("--log")
    add("--ttft", type=float, default=0.05)
    add("--tpot", type=float, default=0.005)
    add("--slots", type=int, default=2**20, help="further requests queue")
    add("--loading", type=float, default=0, help="seconds for which /health answers 503")
    add("--cold", type=int, default=0, help="so many first requests take a further 0.3 s")
    add("--tokens-per-chunk", type=int, default=1)
    add("--reasoning", type=int, default=0, help="so many chunks come before the content")
    add("--stop-after", type=int, default=2**30, help="tokens, unless ignore_eos is obeyed")
    add("--ignore-eos", choices=("obey", "ignore", "refuse"), default="obey")
    add("--always", type=int, default=0, help="so many tokens, whatever is asked for")
    add("--usage", choices=("right", "none", "zero"), default="right")
    add("--cached", type=int, default=0, help="tokens that it claims beyond the true prefix")
    add("--fail-every", type=int, default=0, help="every such request has the fault")
    add("--fail-from", type=int, default=0, help="as has every request from this one on")
    add("--fail-first", type=int, default=0, help="and so many first ones")
    add("--fault", choices=("event", "cut", "status", "hang", "exit"), default="event")
    add("--tls", help="a file with the certificate and its key")
    add("--models", default="tiny")
    add("--key", help="the variable that holds the key")
    return parser.parse_args(arguments)


class ChatServer:
    def __init__(self, options):
        self.options, self.requests, self.prompts = options, 0, []
        self.slots = asyncio.Semaphore(options.slots)
        self.began = time.monotonic()
        self.log = os.open(options.log or os.devnull, os.O_WRONLY | os.O_CREAT | os.O_APPEND)

    def note(self, event, **facts):
        os.write(self.log, json.dumps({"event": event, **facts}).encode() + b"\n")

    async def serve(self):
        if tls := self.options.tls:
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.load_cert_chain(self.options.tls)
        server = await asyncio.start_server(
            self.connected, "127.0.0.1", self.options.port, backlog=4096, ssl=tls
        )
        port = server.sockets[0].getsockname()[1]
        self.note("launch", pid=os.getpid(), port=port)
        print(f"listening on {port}", flush=True)
        await server.serve_forever()

    async def connected(self, reader, writer):
        with contextlib.closing(writer), contextlib.suppress(OSError, asyncio.IncompleteReadError):
            while True:
                first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().split("\r\n")
                headers = {k.lower(): v for k, _, v in (line.partition(": ") for line in lines)}
                body = await reader.readexactly(int(headers.get("content-length", 0)))
                await self.answer(first.split()[1], headers, body, writer)
                if headers.get("connection") == "close":
                    return

    async def answer(self, path, headers, body, writer):
        options, key = self.options, headers.get("authorization", "").removeprefix("Bearer ")
        if path == "/health":
            reply(writer, 200 if time.monotonic() - self.began >= options.loading else 503, {})
        elif options.key and key != os.environ[options.key]:
            reply(writer, 401, {"error": {"message": f"wrong key {key}"}})
        elif path == "/v1/models":
            reply(writer, 200, {"data": [{"id": name} for name in options.models.split(",")]})
        elif path == "/v1/chat/completions":
            await self.chat(json.loads(body), writer)
        else:
            reply(writer, 404, {"detail": "Not Found"})

    async def chat(self, request, writer):
        options, arrived = self.options, time.monotonic()
        if request.get("model") not in options.models.split(","):
            return reply(writer, 400, {"error": {"message": "which model?"}})
        if "ignore_eos" in request and options.ignore_eos == "refuse":
            return reply(writer, 422, {"detail": "Unexpected fields in the request"})
        number = self.requests = self.requests + 1
        is_chosen = options.fail_every and number % options.fail_every == 0
        is_chosen = is_chosen or number <= options.fail_first
        fault = options.fault if is_chosen or 0 < options.fail_from <= number else None
        if fault == "status":
            return reply(writer, 429, {"error": {"message": "=too many requests"}})
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n" + CHUNKED)
        send(writer, chunk({"role": "assistant", "content": None}))
        tokens = options.always or request.get("max_tokens") or request["max_completion_tokens"]
        if not (request.get("ignore_eos") and options.ignore_eos == "obey"):
            tokens = min(tokens, options.stop_after)
        async with self.slots:
            first_at = time.monotonic() + options.ttft + 0.3 * (number <= options.cold)
            times = await self.stream(writer, first_at, 1 if fault else tokens)
        usage = {**self.prompt_usage(request), "completion_tokens": tokens}
        self.note(
            "reply", arrived=arrived, first=times[0], last=times[1], fault=fault, **usage, **request
        )
        if fault:
            await self.break_off(writer, fault)
        else:
            asked = request.get("max_tokens", tokens)
            send(writer, chunk({}, "length" if tokens == asked else "stop"))
            if options.usage == "zero":
                usage["completion_tokens"] = 0
            if options.usage != "none" and request.get("stream_options", {}).get("include_usage"):
                send(writer, json.dumps({"choices": [], "usage": usage}).encode())
            send(writer, b"[DONE]")
        writer.write(b"0\r\n\r\n")
        return None

    async def stream(self, writer, first_at, tokens):
        """Returns when the first and the last chunk were sent."""
        options, step, first = self.options, self.options.tokens_per_chunk, None
        thinking, saying = (chunk({name: " word" * step}) for name in ("reasoning", "content"))
        for place, begin in enumerate(range(0, tokens, step)):
            due = first_at + (min(begin + step, tokens) - 1) * options.tpot
            await asyncio.sleep(due - time.monotonic())
            last = time.monotonic()
            send(writer, thinking if place < options.reasoning else saying)
            first = first or last
        return first, last

    async def break_off(self, writer, fault):
        if fault == "event":
            key = os.environ.get(self.options.key or "", "")
            send(writer, json.dumps({"error": {"message": f"out of KV cache {key}"}}).encode())
        elif fault == "hang":
            await asyncio.Event().wait()
        elif fault == "exit":
            print("CUDA out of memory", file=sys.stderr, flush=True)
            os._exit(3)

    def prompt_usage(self, request):
        contents = [message["content"] for message in request["messages"]]
        parts = [p for c in contents for p in (c if isinstance(c, list) else [{"text": c}])]
        words = " ".join(part.get("text", "") for part in parts).split()
        shared = len(words) if words in self.prompts else 0
        cached = TEMPLATE_TOKENS * bool(self.prompts) + round(shared * TOKENS_PER_WORD)
        self.prompts = [*self.prompts[-100:], words]
        return {
            "prompt_tokens": TEMPLATE_TOKENS + round(len(words) * TOKENS_PER_WORD),
            "prompt_tokens_details": {"cached_tokens": cached + self.options.cached},
        }


def chunk(delta, finish_reason=None):
    choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
    head = {"id": "chatcmpl-0", "object": "chat.completion.chunk", "created": 1, "model": "tiny"}
    return json.dumps({**head, "choices": [choice]}).encode()


def send(writer, data):
    if writer.is_closing():
        raise ConnectionResetError
    writer.write(b"%x\r\ndata: %s\n\n\r\n" % (len(data) + 8, data))


def reply(writer, status, content):
    body = json.dumps(content).encode()
    head = b"HTTP/1.1 %d -\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"
    writer.write(head % (status, len(body)) + body)


if __name__ == "__main__":

    async def main():
        await ChatServer(parse_options()).serve()

    asyncio.run(main())
