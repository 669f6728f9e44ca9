"""Waiting for other processes."""

import time

import psutil


def wait_until(condition, what="it happened", timeout_s=120, pause_s=0.02):
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(pause_s)
    return value


def is_alive(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
