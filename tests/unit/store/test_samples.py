from rigbench.store.samples import SampleWriter, columns


def test_a_row_taken_after_the_end_is_dropped(tmp_path):
    table = SampleWriter(tmp_path / "samples.csv", ["time_s", "cpu_power_w"])
    for time_s in (0.1, 0.2):
        table.write(time_s, {"cpu_power_w": 5.0})
    table.write_last(0.19, {})
    table.close()
    assert (tmp_path / "samples.csv").read_text().split()[1:] == ["0.100000,5.000", "0.190000,"]


def test_a_further_meters_column_comes_after_the_standard_ones():
    standard = columns(["gpu0"], [], [])
    assert standard[:3] == ["time_s", "cpu_power_w", "dram_power_w"]
    assert columns(["gpu0"], [], ["cpu", "cpu", "node", "gpu0"]) == [*standard, "node_power_w"]
