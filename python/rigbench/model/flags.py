"""Noting on a finished measurement what may have spoilt its figures."""

from __future__ import annotations

from rigbench.model.records import Measurement


def add_flag(measurement: Measurement, flag: str, detail: str) -> None:
    details = measurement["flag_details"]
    details[flag] = f"{details[flag]}; {detail}" if flag in details else detail
    measurement["flags"] = sorted({*measurement["flags"], flag})
