---
argument_specs:
  main:
    short_description: Load the msr module, and let one group read the RAPL energy counters
    options:
      msr_group:
        description: The group. The user that rigbench_user names joins it, else the connecting one.
        type: str
        default: rigbench
