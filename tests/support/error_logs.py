"""What failing programs write to stderr, in the shapes that Python and torchrun give it."""

OLD_DRIVER = "RuntimeError: The NVIDIA driver on your system is too old (found version 11040)."
ECC = (
    "RuntimeError: CUDA error: uncorrectable ECC error encountered\n"
    "For debugging consider passing CUDA_LAUNCH_BLOCKING=1"
)
CAUSED = "\nThe above exception was the direct cause of the following exception:\n\n"
DURING = "\nDuring handling of the above exception, another exception occurred:\n\n"


def cuda_out_of_memory(size, unit="MiB"):
    return (
        f"torch.OutOfMemoryError: CUDA out of memory. Tried to allocate {size}.00 {unit}. GPU 0 "
        f"has a total capacity of 39.39 GiB of which {size / 3:.2f} {unit} is free."
    )


def traceback(error, before="", file="train.py", prefix=""):
    lines = ["Traceback (most recent call last):", f'  File "{file}", line 41, in <module>']
    lines += ["    main()", *error.split("\n")]
    return before + "".join(f"{prefix}{line}\n" for line in lines)


def torchrun(child, host="a", code=1, rank=0, others=0):
    """The launcher's own traceback and summary follow whatever its children wrote."""

    def entry(number, rank, code):
        signal = {-9: "SIGKILL", -11: "SIGSEGV", -6: "SIGABRT", -15: "SIGTERM"}.get(code)
        why = f"Signal {-code} ({signal}) received by PID 77" if signal else "To enable traceback"
        return (
            f"[{number}]:\n  time      : 2026-01-02_03:04:05\n  host      : {host}\n"
            f"  rank      : {rank} (local_rank: {rank})\n  exitcode  : {code} (pid: 77)\n"
            f"  error_file: <N/A>\n  traceback : {why}\n"
        )

    api = "torch/distributed/elastic/multiprocessing/api.py"
    said = f"W0102 03:04:05.1 70 {api}:897] Sending process 78 closing signal SIGTERM\n"
    said += (
        f"E0102 03:04:05.2 70 {api}:869] failed (exitcode: {code}) local_rank: {rank} (pid: 77)\n"
    )
    wrapper = "torch.distributed.elastic.multiprocessing.errors.ChildFailedError: "
    rest = "".join(entry(n + 1, n + 8, -15) for n in range(others)) or "  <NO_OTHER_FAILURES>\n"
    return (
        f"{child}{traceback(wrapper, said, '/venv/bin/torchrun')}{'=' * 60}\ntrain.py FAILED\n"
        f"{'-' * 60}\nFailures:\n{rest}{'-' * 60}\nRoot Cause (first observed failure):\n"
        f"{entry(0, rank, code)}{'=' * 60}\n"
    )
