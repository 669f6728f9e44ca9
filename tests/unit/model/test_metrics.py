from rigbench.model.metrics import GPU_METRICS, METRICS, metric
from rigbench.model.work import outer_phases


def test_a_trials_metrics_keep_their_order():
    gpu = "energy_j peak_memory_bytes mean_power_w utilization_percent "
    gpu += "memory_utilization_percent peak_temperature_c"
    assert list(GPU_METRICS) == [f"gpu_{name}" for name in gpu.split()]
    first = ("wall_s", "cpu_s", "peak_memory_bytes", "cpu_energy_j", "dram_energy_j", "energy_j")
    assert (*first, *GPU_METRICS, "host_cpu_percent", "host_peak_memory_bytes") == METRICS


def test_the_energy_of_any_part_is_described():
    found = metric("module_energy_j")
    assert (found.label, found.unit, found.better) == ("module energy", "J", "lower")
    assert (found.part, found.additive, found.sums_parts) == ("module", True, False)
    assert (metric("net_energy_j").part, metric("net_energy_j").sums_parts) == ("", True)


def test_a_phase_is_outer_unless_one_around_it_was_recorded():
    assert outer_phases(["a", "a/b", "ab", "c/d"]) == ["a", "ab", "c/d"]
