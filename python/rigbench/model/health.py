"""The names under which a trial records its GPUs' health."""

# Metrics of a GPU's device. One that the GPU does not support is null, which is no fault.
NEW_ECC_CORRECTED, NEW_ECC_UNCORRECTED = "new_ecc_corrected_errors", "new_ecc_uncorrected_errors"
NEW_REMAPPED_ROWS = "new_remapped_rows"
XID_EVENTS = "xid_events"
NEW_PCIE_REPLAYS = "new_pcie_replays"
# The best that was seen under load, since a link may slow down at idle; and the most it can be.
PCIE_WIDTH, PCIE_MAX_WIDTH = "pcie_width", "pcie_max_width"
PCIE_GENERATION, PCIE_MAX_GENERATION = "pcie_generation", "pcie_max_generation"
NVLINKS_UP = "nvlinks_up"

# Flags. A fault rejects a host in `rigbench accept`, and a warning does not.
ECC_ERROR, ROW_REMAP, XID_ERROR = "gpu_ecc_error", "gpu_row_remap", "gpu_xid_error"
PCIE_DEGRADED = "gpu_pcie_degraded"
XID_WARNING, PCIE_REPLAYS = "gpu_xid_warning", "gpu_pcie_replays"
FAULTS = (ECC_ERROR, ROW_REMAP, XID_ERROR, PCIE_DEGRADED, "gpu_lost", "gpu_throttled")
WARNINGS = (XID_WARNING, PCIE_REPLAYS)
