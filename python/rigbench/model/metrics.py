"""The metrics that rigbench measures."""

# Of a GPU whose clock is locked: two metrics of its device, and two flags.
LOCKED_CLOCK, MEAN_CLOCK = "locked_clock_mhz", "mean_clock_mhz"
CLOCK_NOT_HELD, CLOCK_UNREAD = "gpu_clock_not_held", "gpu_clock_unread"
GPU_METRICS = (
    "gpu_energy_j",
    "gpu_peak_memory_bytes",
    "gpu_mean_power_w",
    "gpu_utilization_percent",
    "gpu_memory_utilization_percent",
    "gpu_peak_temperature_c",
)
# Every trial has each of these, as a number or as null with a reason.
METRICS = (
    "wall_s",
    "cpu_s",
    "peak_memory_bytes",
    "cpu_energy_j",
    "dram_energy_j",
    "energy_j",
    *GPU_METRICS,
    "host_cpu_percent",
    "host_peak_memory_bytes",
)
# What a workload can count, and the metric that then divides the energy by that count.
PER_COUNT = {"samples": "energy_per_sample_j", "tokens": "energy_per_token_j"}
