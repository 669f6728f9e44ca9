"""llama.cpp's llama-bench, in each output format: md, csv, json, jsonl and sql."""

from __future__ import annotations

import re

from rigbench.logs.format import FIRST_FORMATS, Figures, Format
from rigbench.logs.numbers import ANY_NUMBER, to_decimal, to_reading
from rigbench.logs.search import holds, matching_lines
from rigbench.model.reason import Reason

_HEADER = r"\| *test *\| *t/s *\|"
# Early versions have `pp 512`. The ± is often in another encoding.
_RESULT = (
    r"\| *((?:pp|tg) ?\d{1,9}(?: ?[+@] ?(?:pp|tg|d) ?\d{1,9}){0,2}) *"
    rf"\| *({ANY_NUMBER}) *[^\d|\n]{{1,8}}[\d.,]+ *\|"
)
_JSON_PAIR = r'"(\w{1,40})": ?("(?:[^"\\\n]|\\.){0,1000}"|[^\s,"\[{}]{1,40}(?=[,}\n]))'
_CSV_HEADER = r"build_commit,[\w,]*avg_ts[\w,]*\n"
_CSV_CELL = r'"((?:[^"\n]|"")*)"(?=[,\n])'
_SQL = r"INSERT INTO \w+ \((build_commit[\w, ]*)\) VALUES \('(.*)'\);"
_SIZES = {"pp": "n_prompt", "tg": "n_gen", "d": "n_depth"}
_NOT_SETTINGS = ("build_", "test_time", "avg_", "stddev_", *_SIZES.values())
# Records get the table's names for the settings that are varied most.
_SHORT = {"model_type": "model", "n_gpu_layers": "ngl", "n_threads": "threads", "flash_attn": "fa"}
_MOST_ROWS, _MOST_FIELDS = 1000, 200

Settings = tuple[tuple[str, str], ...]
Results = dict[tuple[str, Settings], float]  # By test. A later run of the same replaces it.


class Reader(Format):
    ID = "llama-bench"
    MARKERS = (" t/s |", "|t/s|", "± ", " \ufffd ", "build_commit")
    gives_way_to = FIRST_FORMATS

    def __init__(self) -> None:
        self._table: Results = {}
        self._records: Results = {}
        self._columns: list[str] = []
        self._repeats: dict[tuple[str, Settings], int] = {}  # In the current table.
        self._csv_columns: list[str] = []
        self._json: dict[str, str] = {}  # The record that has begun.
        self._overflowed = False

    def feed(self, text: str) -> None:
        for match, line in matching_lines(text, f"{_HEADER}|{_RESULT}") if "|" in text else ():
            cells = [cell.strip() for cell in line[: line.find(match[0])].split("|")[1:]]
            if match[1]:
                self._read_row(match[1], cells, to_decimal(match[2]))
            else:
                self._columns, self._repeats = cells, {}
        if self._json or holds(text, '"build_commit"'):
            self._read_json(text)
        if self._csv_columns or holds(text, "build_commit,"):
            self._read_csv_and_sql(text)
        self.recognised = bool(self._table or self._records)

    def _read_row(self, test: str, cells: list[str], rate: float) -> None:
        fits = len(cells) == len(self._columns)
        settings = tuple(zip(self._columns if fits else map(str, range(len(cells))), cells))
        test = re.sub("[+@]", "_", test.replace(" ", ""))
        # Two models can look alike in a table, which does not name their files.
        if len(self._repeats) < _MOST_ROWS:
            self._repeats[test, settings] = self._repeats.get((test, settings), 0) + 1
        row = ("row", str(self._repeats.get((test, settings))))
        self._keep(self._table, test, (*settings, row), rate)

    def _read_json(self, text: str) -> None:
        for key, value in re.findall(_JSON_PAIR, text):
            if key == "build_commit" or len(self._json) > _MOST_FIELDS:
                self._json = {}
            if self._json or key == "build_commit":
                self._json[key] = value.strip('"')
            if key == "avg_ts":
                self._read_record(self._json)
                self._json = {}

    def _read_csv_and_sql(self, text: str) -> None:
        for match, line in matching_lines(text, rf'{_SQL}|{_CSV_HEADER}|","'):
            if match[1]:
                self._read_record(dict(zip(match[1].split(", "), match[2].split("', '"))))
            elif match[0].startswith("build_commit"):
                self._csv_columns = match[0].strip().split(",")
            elif len(cells := re.findall(_CSV_CELL, line + "\n")) == len(self._csv_columns):
                self._read_record(dict(zip(self._csv_columns, cells)))

    def _read_record(self, record: dict[str, str]) -> None:
        sizes = (kind + record.get(key, "") for kind, key in _SIZES.items())
        test = "_".join(size for size in sizes if re.fullmatch(r"(?:pp|tg|d)[1-9]\d{0,8}", size))
        if test and (rate := to_reading(record.get("avg_ts", ""))) is not None:
            named = ((_SHORT.get(key, key), value) for key, value in record.items())
            settings = [pair for pair in named if not pair[0].startswith(_NOT_SETTINGS)]
            settings.sort(key=lambda pair: pair[0] != "model")
            self._keep(self._records, test, tuple(settings), rate)

    def _keep(self, results: Results, test: str, settings: Settings, rate: float) -> None:
        if len(results) < _MOST_ROWS or (test, settings) in results:
            results[test, settings] = rate
        else:
            self._overflowed = True

    def figures(self) -> Figures:
        tests: dict[str, list[tuple[dict[str, str], float]]] = {}
        # `-o` and `-oe` together print each result twice, and a record has more digits.
        for (test, settings), rate in (self._records or self._table).items():
            tests.setdefault(test, []).append((dict(settings), rate))
        figures: dict[str, float | Reason] = {}
        for test, rows in tests.items():
            varied = _varied([settings for settings, _ in rows])
            for row, rate in rows:
                words = [_word(f"{key} {row.get(key, 'default')}") for key in varied]
                figures["_".join([test, *words, "tokens_per_second"])] = rate
            if varied:
                text = f"it ran with {len(rows)} settings, and each has a metric of its own"
                figures[f"{test}_tokens_per_second"] = Reason("not_reported", text)
        if self._overflowed:
            figures["rows"] = Reason("incomplete_log", f"only the first {_MOST_ROWS} are read")
        return figures


def _varied(rows: list[dict[str, str]]) -> list[str]:
    """The first settings that between them tell the rows apart."""
    keys: list[str] = []
    groups = 1
    for key in dict.fromkeys(key for row in rows for key in row):
        if (count := len({tuple(map(row.get, [*keys, key])) for row in rows})) > groups:
            keys, groups = [*keys, key], count
    return keys


def _word(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "_", re.sub(r" -(?=\d)", " minus", text.lower())).strip("_")
