"""The other spellings and the traps of each monitor's format."""

from datetime import datetime

import pytest

from rigbench.errors import InputError
from rigbench.logs.formats.pcm import csv_rows
from rigbench.logs.parsing import UnknownFormat
from tests.support.log_parsing import joined, read

TITLE = " Performance counter stats for 'system wide':\n"


@pytest.mark.parametrize(
    "log",
    [
        "1234.50,Joules,power/energy-pkg/,90198046187,100.00,,",
        "1234,50,Joules,power/energy-pkg/,90198046187,100,00,,",
        "S0;1;1000.25;Joules;power/energy-pkg/;1\nS1;1;234.25;Joules;power/energy-pkg/;1",
        " 1.001  1,000.25 Joules power/energy-pkg/\n 2.002  234.25 Joules power/energy-pkg/",
        "  1 234,50 Joules power/energy-pkg/\n  99,00 Joules power/energy-cores/",
        '{"counter-value" : "1234.500000", "unit" : "Joules", "event" : "power/energy-pkg/"}',
    ],
)
def test_perf_forms_without_a_wall_time(log):
    assert read(log + "\n")[:2] == ("perf-stat", {"package_energy_j": 1234.5})


def test_perf_sums_only_the_finished_reports_that_have_energy():
    energy = TITLE + "  2.50 Joules power/energy-pkg/  ( +-  0.06% )\n"
    time = "  1.500 +- 0.000305 seconds time elapsed  ( +-  0.03% )\n"
    log = energy + time + TITLE + "  9 cycles\n" + time + energy + time + energy
    assert read(log).metrics == {"package_energy_j": 5, "elapsed_s": 3}


@pytest.mark.parametrize("others", ["", "  2.50 Joules power/energy-pkg/\n"])
def test_perf_gives_no_zero_for_what_it_could_not_count(others):
    log = read(
        f"{TITLE}{others} <not supported> Joules power/energy-ram/\n 1.5 seconds time elapsed\n"
    )
    assert "dram_energy_j" not in log.metrics
    assert "did not count" in log.missing["dram_energy_j"].text
    assert log.missing["dram_energy_j"].code == "not_measured"
    assert log.metrics["elapsed_s"] == 1.5


def test_perf_gives_no_sum_of_only_some_runs():
    report = TITLE + " 2.50 Joules power/energy-pkg/\n{} 1.5 seconds time elapsed\n"
    log = read(report.format("") + report.format(" 1.00 Joules power/energy-ram/\n"))
    assert log.metrics == {"package_energy_j": 5, "elapsed_s": 3}
    assert "only some" in log.missing["dram_energy_j"].text
    assert log.missing["dram_energy_j"].code == "incomplete_log"


@pytest.mark.parametrize(
    "log",
    [
        "10.00 W\n[N/A]\n30.00 W",
        "10,00 W\n[N/A]\n30,00 W\n",
        "0, 10.00 W, 40\n[N/A]\n1, 30.00 W, 41\n",
        "Mon Jan 1\npower.draw [W]\n10.00 W\nMon Jan 1\npower.draw [W]\n[N/A]\n30.00 W\n",
        "power.limit [W], power.draw.instant [W]\n250, 10,00\n250, [Unknown Error]\n250, 30,00\n2",
        'my note,POWER.DRAW [W],POWER.DRAW.INSTANT,\n"a, b", 10,1,\nc,N/A,1,\nd,30,1,\n',
        'index;"power.draw [W]"\n0;10,00\n1;[N/A]\n2;30,00\n',
        "#Date Time gpu pwr\n#YYYYMMDD HH:MM:SS Idx W\n 20240104 13:54:35 0 10\n"
        " 20240104 13:54:36 0  -\n 20240104 13:54:37 0 30",
    ],
)
def test_nvidia_smi_forms(log):
    assert read(log) == ("nvidia-smi", {"mean_power_w": 20, "readings": 3}, {})


def test_nvidia_smi_gives_no_zero_for_a_gpu_without_a_power_sensor():
    log = read("power.draw [W], utilization.gpu [%]\n[N/A], 40 %\n")
    assert log.metrics == {"mean_gpu_util_percent": 40, "readings": 1}
    assert "N/A" in log.missing["mean_power_w"].text
    assert log.missing["mean_power_w"].code == "not_measured"


def test_nvidia_smi_does_not_guess_unnamed_columns():
    assert "header" in read("40 %, 10.00 W\n").missing["mean_gpu_util_percent"].text
    with pytest.raises(InputError, match="header"):
        read("250.00 W, 10.00 W\n")
    with pytest.raises(UnknownFormat, match="could be nvidia-smi"):
        read("the limit is\n250.00 W\nand we stay below it\n")


OLD_PCM = """System;;;System Pack C-States;;Socket0;Proc Energy (Joules);
Date;Time;IPC;C2res%;Proc Energy (Joules);IPC;SKT0;
2016-01-07;17:15:58.872;0.5;1;3.05e+01; 0.25;30.5;
Cleaning up
2016-01-07;17:15:59.872;-nan;1;10;0.75;10;
2016-01-07;17:16:00.872;0.5;1;9
"""


def test_pcm_rows_are_keyed_by_both_headers():
    first, second = csv_rows(OLD_PCM.splitlines(keepends=True))
    assert first.ended() == datetime(2016, 1, 7, 17, 15, 58, 872_000)
    assert (first.system("IPC"), first.value("Socket0", "IPC")) == (0.5, 0.25)
    assert (second.system("IPC"), second.system("Proc Energy (Joules)")) == (None, 10)
    assert read(OLD_PCM).metrics == {"package_energy_j": 40.5}


def test_pcm_sums_the_sockets_where_the_system_is_hidden():
    log = "System,System,Proc Energy (Joules),Proc Energy (Joules),\nDate,Time,SKT0,SKT1,\n"
    assert read(log + "2024-01-01,00:00:00.1,1.5,2,\n").metrics == {"package_energy_j": 3.5}


def test_pcm_of_2014():
    log = " SKT    0 package consumed 20.50 Joules\n SKT    0 DIMMs consumed 4.25 Joules\n"
    total = " TOTAL:                    20.50 Joules\n"
    assert read(log + total).metrics == {"package_energy_j": 20.5, "dram_energy_j": 4.25}


def test_pcm_gives_no_sum_with_a_gap():
    table = "MEM (GB)->| CPU energy | DIMM energy |\n-------\n SKT   0   2.00   {}\n-------\n"
    log = read(table.format("1.00") + table.format("-nan"))
    assert log.metrics == {"package_energy_j": 4}
    assert "too low" in log.missing["dram_energy_j"].text
    assert log.missing["dram_energy_j"].code == "incomplete_log"


@pytest.mark.parametrize(
    "line",
    [
        "Cpu(s): 20.0%us,  5.0%sy,  0.0%ni, 75.0%id,  0.0%wa",
        "%CPU(s): 20,0 be,  5,0 sy,  0,0 ni, 75,0 un,  0,0 wa",
        "%Cpu0  : 50.0 us,  0.0 sy,  0.0 ni, 50.0 id   %Cpu1  :  0.0 us,  0.0 sy,  0.0 ni,100.0 id",
        "CPU:  20% usr   5% sys   0% nic  75% idle   0% io",
        "CPU usage: 20.0% user, 5.0% sys, 75.0% idle",
    ],
)
def test_top_forms(line):
    assert read(line + "\n")[:2] == ("top", {"mean_cpu_percent": 25})


def test_sar_passes_over_restarts_and_a_table_of_averages():
    lines = [
        "10:00:00 AM  CPU  %usr  %idle",
        "10:00:01 AM  all  1.00  80.00",
        "10:00:02 AM  LINUX RESTART (2 CPU)",
        "10:00:03 AM  all  1.00  60.00",
        "Average:     CPU  %usr  %idle",
        "Average:     all  1.00   5.00",
    ]
    assert read(joined(lines)).metrics == {"mean_cpu_percent": 30}


DMON = "# gpu pwr sm\n    0  10  20\n"


@pytest.mark.parametrize(
    "log",
    [
        "# gp pwr sm\n    0  300  90\n" + DMON,
        DMON + "    0  300  90    1  300\n",
        DMON + "# gpu gtemp mtemp\n    0  70  80\n",
        DMON + "# gpu pid sm\n    0  7000  80\n",
        "name, power.draw [W]\nA, 10.00 W\nname, power.limit [W]\nA, 250.00 W\n",
    ],
)
def test_nvidia_smi_counts_the_rows_that_it_leaves_out(log):
    assert read(log).metrics["mean_power_w"] == 10
    assert "leave out 1 " in read(log).missing["rows"].text


def test_nvidia_smi_takes_neither_a_limit_nor_a_stray_number_for_power():
    with pytest.raises(UnknownFormat):
        read("power.limit [W]\n" + "250.00 W\n" * 5)
    assert read("power.draw [W]\n10.00 W\n1200\n").metrics["mean_power_w"] == 10


PCM_HEADER = "System;;;\nDate;Time;IPC;Proc Energy (Joules);\n"
PCM_ROW = "2016-01-07;17:15:58.872;1;10;\n"
PCM_TABLE = "MEM (GB)->| IO | CPU energy |\n-------\n SKT   0   2.00 {}\n-------\n"


@pytest.mark.parametrize(
    "log",
    [
        PCM_HEADER + PCM_ROW[:-6] + "\n" + PCM_ROW,
        PCM_HEADER + PCM_ROW[:-3] + PCM_ROW,
        PCM_ROW + PCM_HEADER + PCM_ROW,
        "".join(PCM_TABLE.format(cell) for cell in ("1.00", "", "1.00")),
    ],
)
def test_pcm_gives_no_sum_past_a_damaged_row(log):
    with pytest.raises(InputError, match="too low"):
        read(log)


def test_perf_keeps_to_the_reports_with_package_energy():
    report = TITLE + " 2.50 Joules power/energy-{}/\n 1.5 seconds time elapsed\n"
    log = read("".join(map(report.format, ("ram", "pkg", "ram"))))
    assert log.metrics == {"package_energy_j": 2.5, "elapsed_s": 1.5}


def test_perf_does_not_take_the_end_of_a_time_for_thousands():
    log = read("2024-12-31 23:59:59 123,45 Joules power/energy-pkg/\n")
    assert log.metrics == {"package_energy_j": 123.45}


def test_top_leaves_out_an_impossible_frame():
    frame = "Cpu(s): 20.0%us,  5.0%sy,  0.0%ni, {}%id,  0.0%wa\n"
    assert read(frame.format(75.0) + frame.format(750.0)).metrics == {"mean_cpu_percent": 25}
