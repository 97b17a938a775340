/* The plan: which devices hold which nodes, and the passes that each device runs, in order. */
#ifndef BT_PLAN_PLAN_H
#define BT_PLAN_PLAN_H

#include "base/memory.h"
#include "baton/plan.h"
#include "plan/degrees.h"
#include "profile/profile.h"

enum {
    BT_MAX_STAGES = 4096,
    BT_MAX_MICRO_BATCHES = 1 << 20,
    BT_MAX_STAGE_BATCHES = 1 << 21, /* stages times micro-batches */
};

typedef enum {
    BT_FORWARD,         /* F */
    BT_BACKWARD,        /* B: I and W in one */
    BT_BACKWARD_INPUT,  /* I */
    BT_BACKWARD_WEIGHT, /* W */
} bt_pass_kind;

#define BT_PASS_LETTERS "FBIW"

typedef struct {
    int stage;
    int micro_batch;
    bt_pass_kind kind;
} bt_pass;

typedef struct {
    bt_pass *passes;
    int pass_count;
} bt_program;

/* Edges lead only to the same stage or a later one. A micro-batch belongs to the replica whose
 * program has its F. */
typedef struct {
    const char **nodes; /* by name; input nodes may be left out */
    int node_count;
    int *devices, device_count;
    bool recompute;        /* F keeps only the stage's inputs, and B or I repeats it first */
    int recomputed_layers; /* unless 0, `recompute` holds for only so many of its first layers */
} bt_stage;

typedef struct {
    double step_seconds, speedup, lower_bound_seconds;
    double estimate_seconds; /* the closed form, beside the simulated step */
    double one_device_seconds;
    double *peak_memory_bytes; /* for each program; NULL if the plan has not been priced */
    bool fits;
    double tokens_per_second, mfu, days, cost; /* each 0 if it is not known */
    /* The range of the published runs; 0 with a calibration, or without meshes. */
    double step_seconds_low, step_seconds_high;
} bt_prediction;

/* A layout that a search for meshes priced and did not take. */
typedef struct {
    bt_degrees degrees;
    int micro_batch;
    const char *schedule, *recompute; /* the latter in words, or "" */
    double step_seconds, peak_bytes;
    bool fits;
    const char *verdict; /* why it lost; completes "it ..." */
} bt_alternative;

struct baton_plan {
    bt_arena arena;     /* owns the plan and all that it points to */
    const char *source; /* the file's path, for messages */
    int global_batch, micro_batch;
    const char *schedule; /* only a label once there are programs */
    bt_stage *stages;
    int stage_count;
    bt_program *programs; /* for each device; none in a hand-written plan until it is completed */
    int program_count;
    bool is_excerpt; /* of a verified plan: the programs of all but one pipeline are empty */
    bt_prediction predicted;

    /* With meshes, the plan is one of `dp` alike pipelines: the devices of its stages and programs
     * are meshes, by number, and its micro-batches are that pipeline's share. */
    bt_mesh *meshes;
    int mesh_count;
    int zero;         /* where there are no meshes to say */
    int cluster_size; /* devices, when it was last priced; else 0 */

    /* What the plan was searched for or last priced with. The documents are a whole profile file
     * and cluster file; they are NULL in a hand-written plan until it is priced. */
    baton_plan_options options;
    struct json_t *profile_json, *cluster_json;

    const char *search_notes; /* lines from the search for baton_plan_describe; may be NULL */
    /* Also from a search for meshes alone: the runners-up, best first, and the fastest textbook
     * layout that fits, which is NULL if none does. */
    bt_alternative *alternatives;
    int alternative_count;
    const bt_alternative *best_regular;
};

/* A plan with no stages. Fill it with BT_PUSH and its arena. */
baton_status bt_plan_create(baton_plan **out, const char *source, int global_batch, int micro_batch,
                            baton_error *err);

/* Appends a stage of the profile's nodes `first` to `end - 1` on a copy of `devices`. NULL if
 * memory ran out. The result is valid until the next stage is added. */
bt_stage *bt_plan_add_stage(baton_plan *plan, const baton_profile *profile, int first, int end,
                            const int *devices, int device_count);

/* Appends a copy of the name to a stage. The plan's arena records a failure. */
void bt_plan_add_node(baton_plan *plan, bt_stage *stage, const char *name);

/* Like baton_plan_load, from the text of a plan file. */
baton_status bt_plan_parse(baton_plan **out, const char *text, const char *source,
                           baton_error *err);

/* Appends the text of the plan's file. */
void bt_plan_print(bt_buffer *out, const baton_plan *plan);
/* Its "predicted" object. NULL if memory ran out. */
struct json_t *bt_prediction_to_json(const baton_plan *plan);
enum { BT_PLAN_JSON_DEPTH = 4 }; /* for bt_json_print */

/* Copies options, and the strings in them, into the plan. */
void bt_plan_record_options(baton_plan *plan, const baton_plan_options *options);

static inline int bt_plan_pipelines(const baton_plan *plan)
{
    return plan->mesh_count ? plan->meshes->strategy.dp : 1;
}

/* In one pipeline. */
static inline int bt_plan_micro_batches(const baton_plan *plan)
{
    return plan->global_batch / plan->micro_batch / bt_plan_pipelines(plan);
}

/* How many of the cluster's devices hold a stage. */
int bt_plan_used_devices(const baton_plan *plan);
/* Its degrees. Without meshes, `pp` counts its sets of devices and `dp` is the first stage's width.
 * A degree that differs between stages is the first stage's. */
bt_degrees bt_plan_degrees(const baton_plan *plan);

/* Marks the devices that pass micro-batches to or from `device`, directly or through others, and
 * the device itself. The plan must be verified. NULL if memory ran out. */
bool *bt_plan_mark_pipeline(const baton_plan *plan, int device, bt_arena *arena);

/* What it recomputes: "", "selective", "some layers" or "all layers". */
const char *bt_show_recompute(const baton_plan *plan);

/* A pass in PyTorch's notation, such as "2F13". */
typedef struct {
    char text[24];
} bt_pass_name;

bt_pass_name bt_show_pass(bt_pass pass);

/* Checks all but the programs, and that any meshes lie in the cluster, which bt_priced_open does.
 * Fills `stage_of` for each of the profile's nodes; an input that no stage lists gets -1. */
baton_status bt_plan_locate(int *stage_of, const baton_plan *plan, const baton_profile *profile,
                            int device_count, baton_error *err);

/* Proves that the plan covers this profile on `device_count` devices: every node in one stage,
 * every pass once and in order, and no deadlock. */
baton_status bt_plan_verify(const baton_plan *plan, const baton_profile *profile, int device_count,
                            baton_error *err);

#endif
