---
msr_group: rigbench
