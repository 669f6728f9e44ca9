"""cpufreq policies in a sysfs tree of the test's own."""

from pathlib import Path


class SimulatedCpufreq:
    def __init__(self, root, governors=("schedutil", "ondemand")):
        self.root = Path(root)
        self.env = {"RIGBENCH_SYSFS": str(self.root)}
        self.folder = self.root / "devices/system/cpu/cpufreq"
        for number, governor in enumerate(governors):
            policy = self.folder / f"policy{number}"
            policy.mkdir(parents=True)
            (policy / "scaling_governor").write_text(f"{governor}\n")
            (policy / "scaling_driver").write_text("acpi-cpufreq\n")
            offered = "performance powersave ondemand schedutil\n"
            (policy / "scaling_available_governors").write_text(offered)

    def files(self):
        paths = self.folder.glob("policy*/*")
        return {str(path.relative_to(self.folder)): path.read_text().strip() for path in paths}
