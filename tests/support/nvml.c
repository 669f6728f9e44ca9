/* libnvidia-ml.so.1 for GPUs with a known power. Their state is a file that nvml.py also maps. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { OK, UNINITIALIZED, INVALID_ARGUMENT, NOT_SUPPORTED, NOT_FOUND = 6, INSUFFICIENT_SIZE, TIMEOUT = 10 };
/* In the order of QUERIES in nvml.py. */
enum { OPEN, ENERGY, POWER, UTILIZATION, MEMORY, TEMPERATURE, EVENTS, PROCESSES, CLOCK, SET,
       INSTANT, ECC, ROWS, PAGES, XIDS, PCIE, NVLINK, C2C, QUERIES };
enum { MOST_GPUS = 16, MOST_SLICES = 7, KEPT_XIDS = 64 };

typedef unsigned long long u64;
typedef struct { char uuid[96]; u64 memory_total; } Slice;
typedef struct {
    char uuid[96], name[96];
    double watts, earlier_watts, changed_s, joules_when_changed, counter_scale;
    u64 memory_total, memory_used, clock_events, counter_reads;
    unsigned utilization, memory_utilization, temperature, process, persistence;
    unsigned limit_mw, default_limit_mw, least_limit_mw, most_limit_mw, locked_min, locked_max;
    unsigned clock_mhz, has_numa_memory, generation;
    int errors[QUERIES];
    long long power_mw; /* What the power reads, if not negative. */
    double module_watts, mean_watts;
    u64 ecc_errors[2];
    unsigned architecture, c2c, ignores_scope, memory_clock_mhz, mig_mode;
    unsigned remapped_rows[2], remap_pending, remap_failed, retired_pages[2], retirement_pending;
    unsigned pcie_width, pcie_generation, pcie_max_width, pcie_max_generation, pcie_replays;
    unsigned nvlinks, nvlinks_up, event_sets, xid_count, xids[KEPT_XIDS];
    Slice slices[MOST_SLICES];
} Gpu;
typedef struct { int init_error; unsigned count; Gpu gpus[MOST_GPUS]; } State;
/* It is valid for as long as its GPU's generation lasts. */
typedef struct { Gpu *gpu; unsigned generation; } Handle;

static State *state;
static int users;
static Handle *handles[MOST_GPUS];
static const double STEP_S = 0.1;
static const unsigned CLOCK_STEP_MHZ = 15, HIGHEST_MHZ = 1410;
static const u64 RESERVED = 256 << 20;

#define FIND_GPU \
    Gpu *gpu = handle->gpu; \
    if (handle->generation != gpu->generation) return INVALID_ARGUMENT
#define ASK(query) \
    if (!users) return UNINITIALIZED; \
    FIND_GPU; \
    if (gpu->errors[query]) return gpu->errors[query]
#define GETTER(function, query, type, value) \
    int nvmlDeviceGet##function(Handle *handle, type *out) { ASK(query); *out = (value); return OK; }

static int text(char *out, unsigned size, const char *value) {
    snprintf(out, size, "%s", value);
    return OK;
}

int nvmlInitWithFlags(unsigned flags) {
    if (!state) {
        const char *path = getenv("SIMULATED_NVML");
        int file = path ? open(path, O_RDWR) : -1;
        if (file < 0) return 9;
        state = mmap(0, sizeof *state, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
        close(file);
    }
    if (!state->init_error) users++;
    return state->init_error;
}
int nvmlInit_v2(void) { return nvmlInitWithFlags(0); }
int nvmlShutdown(void) { return users ? (users--, OK) : UNINITIALIZED; }
const char *nvmlErrorString(int code) { return "Simulated Error"; }
int nvmlSystemGetDriverVersion(char *out, unsigned size) { return text(out, size, "550.54.15"); }
int nvmlSystemGetNVMLVersion(char *out, unsigned size) { return text(out, size, "12.550.54.15"); }
int nvmlSystemGetCudaDriverVersion(int *out) { *out = 12040; return OK; }
int nvmlSystemGetCudaDriverVersion_v2(int *out) { *out = 12040; return OK; }

int nvmlDeviceGetCount_v2(unsigned *out) { return users ? (*out = state->count, OK) : UNINITIALIZED; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, Handle **out) {
    if (!users) return UNINITIALIZED;
    if (index >= state->count) return INVALID_ARGUMENT;
    Gpu *gpu = &state->gpus[index];
    if (!handles[index] || handles[index]->generation != gpu->generation) {
        handles[index] = malloc(sizeof(Handle));
        *handles[index] = (Handle){gpu, gpu->generation};
    }
    *out = handles[index];
    return gpu->errors[OPEN];
}
int nvmlDeviceGetHandleByUUID(const char *uuid, Handle **out) {
    if (!users) return UNINITIALIZED;
    for (unsigned index = 0; index < state->count; index++)
        if (!strcmp(uuid, state->gpus[index].uuid)) return nvmlDeviceGetHandleByIndex_v2(index, out);
    return NOT_FOUND;
}
/* A slice's handle is its address in the state. */
static Slice *slice_of(Handle *handle) {
    return (void *)handle > (void *)state && (void *)handle < (void *)(state + 1) ? (Slice *)handle : 0;
}
int nvmlDeviceGetUUID(Handle *handle, char *out, unsigned size) {
    if (slice_of(handle)) return text(out, size, slice_of(handle)->uuid);
    FIND_GPU;
    return text(out, size, gpu->uuid);
}
int nvmlDeviceGetName(Handle *handle, char *out, unsigned size) { FIND_GPU; return text(out, size, gpu->name); }
GETTER(Index, OPEN, unsigned, gpu - state->gpus)
GETTER(Architecture, OPEN, unsigned, gpu->architecture)
GETTER(ComputeMode, OPEN, unsigned, 0)
GETTER(MaxMigDeviceCount, OPEN, unsigned, gpu->mig_mode ? MOST_SLICES : 0)
int nvmlDeviceGetMigDeviceHandleByIndex(Handle *handle, unsigned index, void **out) {
    FIND_GPU;
    *out = &gpu->slices[index];
    return gpu->slices[index].uuid[0] ? OK : NOT_FOUND;
}
int nvmlDeviceGetMigMode(Handle *handle, unsigned *current, unsigned *pending) {
    FIND_GPU;
    *current = *pending = gpu->mig_mode;
    return OK;
}

int nvmlDeviceGetTotalEnergyConsumption(Handle *handle, u64 *millijoules) {
    ASK(ENERGY);
    /* A real driver keeps its caller busy for milliseconds. */
    const char *busy_s = getenv("SIMULATED_NVML_COUNTER_BUSY_S");
    if (busy_s)
        for (clock_t until = clock() + atof(busy_s) * CLOCKS_PER_SEC; clock() < until;) {}
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    double stepped_s = (u64)((now.tv_sec + now.tv_nsec / 1e9) / STEP_S) * STEP_S;
    double since_s = stepped_s - gpu->changed_s;
    double watts = since_s < 0 ? gpu->earlier_watts : gpu->watts;
    *millijoules = 1000 * (gpu->joules_when_changed + gpu->counter_scale * watts * since_s);
    gpu->counter_reads++;
    return OK;
}
static unsigned milliwatts(Gpu *gpu, double watts) { return gpu->power_mw < 0 ? watts * 1000 : gpu->power_mw; }
GETTER(PowerUsage, POWER, unsigned, milliwatts(gpu, gpu->mean_watts ? gpu->mean_watts : gpu->watts))
typedef struct { unsigned id, scope; long long timestamp, latency; unsigned type, error; u64 value; } Field;
int nvmlDeviceGetFieldValues(Handle *handle, int count, Field *fields) {
    ASK(OPEN);
    for (Field *field = fields; field < fields + count; field++) {
        unsigned scope = gpu->ignores_scope ? 0 : field->scope;
        int is_known = field->id == 186 && (scope == 0 || (scope == 1 && gpu->module_watts));
        int error = gpu->errors[POWER] ? gpu->errors[POWER] : gpu->errors[INSTANT];
        field->type = 1, field->error = is_known ? error : NOT_SUPPORTED;
        if (!field->error) field->value = milliwatts(gpu, scope ? gpu->module_watts : gpu->watts);
    }
    return OK;
}
GETTER(C2cModeInfoV, C2C, unsigned, gpu->c2c)
int nvmlDeviceGetPciInfo_v3(Handle *handle, char *out) {
    ASK(OPEN);
    snprintf(out, 16, "%04X:01:00.0", 9 + (unsigned)(gpu - state->gpus));
    return OK;
}
GETTER(CurrentClocksEventReasons, EVENTS, u64, gpu->clock_events)
int nvmlDeviceGetUtilizationRates(Handle *handle, unsigned out[2]) {
    ASK(UTILIZATION);
    out[0] = gpu->utilization, out[1] = gpu->memory_utilization;
    return OK;
}
int nvmlDeviceGetMemoryInfo(Handle *handle, u64 out[3]) {
    if (slice_of(handle)) return out[0] = out[1] = slice_of(handle)->memory_total, out[2] = 0, OK;
    ASK(MEMORY);
    out[0] = gpu->memory_total, out[2] = gpu->memory_used + RESERVED, out[1] = out[0] - out[2];
    return OK;
}
int nvmlDeviceGetMemoryInfo_v2(Handle *handle, u64 out[5]) {
    ASK(MEMORY);
    if ((unsigned)out[0] != (40 | 2 << 24)) return 25;
    out[1] = gpu->memory_total, out[2] = RESERVED, out[4] = gpu->memory_used;
    out[3] = out[1] - out[2] - out[4];
    return OK;
}
int nvmlDeviceGetTemperature(Handle *handle, int sensor, unsigned *out) {
    ASK(TEMPERATURE);
    *out = gpu->temperature;
    return OK;
}
int nvmlDeviceGetComputeRunningProcesses_v3(Handle *handle, unsigned *count, unsigned *first) {
    ASK(PROCESSES);
    unsigned room = *count;
    *count = gpu->process != 0;
    if (*count > room) return INSUFFICIENT_SIZE;
    if (*count) first[0] = gpu->process, first[2] = first[3] = -1; /* Its memory is not available. */
    return OK;
}
int nvmlDeviceGetGraphicsRunningProcesses_v3(Handle *handle, unsigned *count) {
    FIND_GPU;
    *count = 0;
    return OK;
}

GETTER(PersistenceMode, OPEN, unsigned, gpu->persistence)
GETTER(PowerManagementLimit, OPEN, unsigned, gpu->limit_mw)
GETTER(EnforcedPowerLimit, OPEN, unsigned, gpu->limit_mw)
GETTER(PowerManagementDefaultLimit, OPEN, unsigned, gpu->default_limit_mw)
int nvmlDeviceGetPowerManagementLimitConstraints(Handle *handle, unsigned *least, unsigned *most) {
    FIND_GPU;
    *least = gpu->least_limit_mw, *most = gpu->most_limit_mw;
    return OK;
}
int nvmlDeviceGetMaxClockInfo(Handle *handle, int clock, unsigned *out) {
    FIND_GPU;
    *out = HIGHEST_MHZ;
    return OK;
}
int nvmlDeviceGetClockInfo(Handle *handle, int clock, unsigned *out) {
    ASK(CLOCK);
    if (clock == 2) return *out = gpu->memory_clock_mhz, OK;
    unsigned nearest = (gpu->locked_max + CLOCK_STEP_MHZ / 2) / CLOCK_STEP_MHZ * CLOCK_STEP_MHZ;
    *out = gpu->clock_mhz ? gpu->clock_mhz : nearest ? nearest : HIGHEST_MHZ;
    return OK;
}
int nvmlDeviceSetPersistenceMode(Handle *handle, unsigned mode) {
    ASK(SET);
    gpu->persistence = mode;
    if (!mode && gpu->has_numa_memory) gpu->generation++;
    return OK;
}
int nvmlDeviceSetPowerManagementLimit(Handle *handle, unsigned limit_mw) {
    ASK(SET);
    if (limit_mw < gpu->least_limit_mw || limit_mw > gpu->most_limit_mw) return INVALID_ARGUMENT;
    gpu->limit_mw = limit_mw;
    return OK;
}
int nvmlDeviceSetGpuLockedClocks(Handle *handle, unsigned least, unsigned most) {
    ASK(SET);
    if (least > most) return INVALID_ARGUMENT;
    gpu->locked_min = least, gpu->locked_max = most;
    return OK;
}
int nvmlDeviceResetGpuLockedClocks(Handle *handle) { return nvmlDeviceSetGpuLockedClocks(handle, 0, 0); }

int nvmlDeviceGetTotalEccErrors(Handle *handle, unsigned kind, unsigned counter, u64 *out) {
    ASK(ECC);
    return kind > 1 || counter > 1 ? INVALID_ARGUMENT : (*out = gpu->ecc_errors[kind], OK);
}
int nvmlDeviceGetRemappedRows(Handle *handle, unsigned *corrected, unsigned *uncorrected,
                              unsigned *pending, unsigned *failed) {
    ASK(ROWS);
    *corrected = gpu->remapped_rows[0], *uncorrected = gpu->remapped_rows[1];
    *pending = gpu->remap_pending, *failed = gpu->remap_failed;
    return OK;
}
int nvmlDeviceGetRetiredPages(Handle *handle, unsigned cause, unsigned *count, u64 *addresses) {
    ASK(PAGES);
    unsigned room = *count;
    *count = gpu->retired_pages[cause];
    return room && room < *count ? INSUFFICIENT_SIZE : OK;
}
GETTER(RetiredPagesPendingStatus, PAGES, unsigned, gpu->retirement_pending)
/* An idle GPU's link drops to the first generation. */
GETTER(CurrPcieLinkGeneration, PCIE, unsigned, gpu->utilization ? gpu->pcie_generation : 1)
GETTER(CurrPcieLinkWidth, PCIE, unsigned, gpu->pcie_width)
GETTER(MaxPcieLinkGeneration, PCIE, unsigned, gpu->pcie_max_generation)
GETTER(MaxPcieLinkWidth, PCIE, unsigned, gpu->pcie_max_width)
GETTER(PcieReplayCounter, PCIE, unsigned, gpu->pcie_replays)
int nvmlDeviceGetNvLinkState(Handle *handle, unsigned link, unsigned *is_up) {
    ASK(NVLINK);
    if (link >= 18) return INVALID_ARGUMENT;
    return link < gpu->nvlinks ? (*is_up = link < gpu->nvlinks_up, OK) : NOT_SUPPORTED;
}

/* For one GPU. It gets the events that come after it is registered. */
typedef struct { Handle *handle; unsigned delivered; } EventSet;
typedef struct { Handle *handle; u64 type, xid; unsigned instances[2]; } Event;
int nvmlEventSetCreate(EventSet **out) { return users ? (*out = calloc(1, sizeof **out), OK) : UNINITIALIZED; }
int nvmlDeviceRegisterEvents(Handle *handle, u64 types, EventSet *set) {
    ASK(XIDS);
    if (types != 8) return NOT_SUPPORTED;
    *set = (EventSet){handle, gpu->xid_count};
    gpu->event_sets++;
    return OK;
}
int nvmlEventSetWait_v2(EventSet *set, Event *out, unsigned timeout_ms) {
    Gpu *gpu = set->handle->gpu;
    if (set->delivered == gpu->xid_count) return gpu->errors[XIDS] ? gpu->errors[XIDS] : TIMEOUT;
    *out = (Event){set->handle, 8, gpu->xids[set->delivered++ % KEPT_XIDS], {-1, -1}};
    return OK;
}
int nvmlEventSetFree(EventSet *set) {
    if (set->handle) set->handle->gpu->event_sets--;
    free(set);
    return OK;
}
