---
argument_specs:
  main:
    short_description: Hold every CPU at one frequency governor, now and after each boot
    options:
      governor_name:
        description: The governor, or pe or po. By default rigbench_governor, else performance.
        type: str
      governor_turbo:
        description: Switch turbo on or off. By default it is left alone.
        type: bool
      governor_rivals:
        description: Services that also set the governor; those installed are stopped and masked.
        type: list
        elements: str
        default: [auto-cpufreq, cpufrequtils, cpupower, ondemand, power-profiles-daemon, tlp, tuned]
