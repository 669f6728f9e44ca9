"""What the kernel offers: sysfs, processes, cpufreq, the lock, running a program."""
