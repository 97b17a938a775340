/* The profile: a model as the planner sees it, a graph of nodes with times and sizes. */
#ifndef BT_PROFILE_PROFILE_H
#define BT_PROFILE_PROFILE_H

#include "base/json.h"
#include "base/memory.h"
#include "base/names.h"
#include "baton/profile.h"
#include "cluster/catalogue.h"
#include "config/job.h"

/* What a profile may hold. */
enum {
    BT_PROFILE_MAX_NODES = 100000,
    BT_PROFILE_MAX_EDGES = 1000000,
    BT_PROFILE_MAX_BATCH_SIZES = 64,
    BT_PROFILE_MAX_FILE_BYTES = 128 << 20,
};
#define BT_OWN_FRAMEWORK "baton"
#define BT_PROFILE_MAX_SECONDS 1e6
#define BT_PROFILE_MAX_BYTES 1e18

/* One node at one micro-batch size. Read it through bt_profile_cost. */
typedef struct {
    double forward, backward_input, backward_weight; /* seconds on a device of speed 1 */
    double output_bytes;
    double saved_bytes;     /* held from F until I or B ends */
    double deferred_bytes;  /* held from I until W ends */
    double workspace_bytes; /* held only while one of its passes runs */
} bt_node_cost;

typedef struct {
    const char *name;
    const char *label; /* what it is, in the profiler's words */
    bool is_input;     /* data loading: it costs nothing, and any stage can read it */
    int *inputs, input_count;
    double parameter_bytes; /* its own weights, without tied ones */
    double frozen_bytes;    /* the part of them with no gradient, optimizer state or sync */
    bt_node_cost *costs;    /* one for each of the profile's batch sizes */
    int line;               /* where a text file defines it, for messages; else 0 */
    bt_model_part part;     /* BT_PART_NONE unless the profile has a job */
    int layer;              /* of an attention or MLP part, from 0; else 0 */

    /* Set by bt_profile_finish. */
    int *readers, reader_count;
    bool needs_gradient; /* a trainable weight lies in it or upstream of it */
    /* Which of the model's repeated layers it belongs to, from 0, going by the numbers in names and
     * labels. -1 before the first of them, and `block_count` after the last. */
    int block;
} bt_profile_node;

/* A weight that several nodes use. Each of their devices holds it once, and syncs its gradient. */
typedef struct {
    const char *name;
    double bytes;
    bool frozen;
    int *nodes, node_count;
} bt_profile_tie;

struct baton_profile {
    bt_arena arena;                     /* owns the profile and all that it points to */
    const char *source;                 /* the file's path, for messages */
    const char *model;                  /* a name for people */
    int *batch_sizes, batch_size_count; /* ascending */
    bt_profile_node *nodes;             /* in topological order once finished */
    int node_count, block_count;
    bt_profile_tie *ties;
    int tie_count;
    bt_names node_names;

    /* What an estimate was made for, else NULL. The nodes are then a chain: the embedding, each
     * layer's attention and MLP, and the head with the final norm and the loss. */
    const bt_model_job *job;
    /* The device of that estimate, with any figures that the user replaced; else all zeros. One
     * that is known only by its rate has no memory or processors. */
    bt_device_model device_model;
    double efficiency; /* if the user gave one, else 0; it is in device_model.reaches too */

    const char *device; /* what a speed of 1 stands for; may be NULL */
    bool estimate;      /* computed, not measured: say so wherever its figures are shown */
    const char **notes; /* how it was made, a sentence each */
    int note_count;

    /* What the profiler knows of the framework that will run the plan. Zero where it is silent. */
    double update_seconds_per_byte; /* the optimizer step, for each trainable byte */
    double device_overhead_bytes;   /* what a process holds before it has any model */
    double optimizer_scale;         /* weights, gradients and state, as a multiple of the weights */
    /* The framework whose own layers these nodes are, and which prices them whatever the target;
     * else NULL. A file can name only baton's runtime, as "native". */
    const char *framework;
    bool is_mixed; /* baton's runtime in mixed precision */
};

/* An empty profile for a reader or profiler to fill, with BT_PUSH and the profile's arena. */
baton_status bt_profile_create(baton_profile **out, const char *source, baton_error *err);

/* Appends a node with zeroed costs for each batch size, so set those first. The strings are copied.
 * NULL if memory ran out; the result is valid until the next node is added. */
bt_profile_node *bt_profile_add_node(baton_profile *profile, const char *name, const char *label);
/* Makes `node` read the output of node number `input`. */
void bt_profile_add_input(baton_profile *profile, bt_profile_node *node, int input);
void bt_profile_note(baton_profile *profile, const char *format, ...) BT_PRINTF(2, 3);

/* Checks the figures, refuses cycles and repeated names, sorts the nodes (an order that is
 * already topological is kept) and sets the derived fields. It also reports an allocation in the
 * profile's arena that failed earlier. */
baton_status bt_profile_finish(baton_profile *profile, baton_error *err);

/* A node's cost at any micro-batch size: interpolated, or scaled from the nearest size. An
 * input has only its output size. */
bt_node_cost bt_profile_cost(const baton_profile *profile, int node, int micro_batch);

/* Multiplies the time of every pass. */
void bt_profile_scale_times(baton_profile *profile, double factor);

/* Whether a name has the form that PipeDream gives its nodes: "node12". */
bool bt_is_pipedream_name(const char *name);

/* Every weight once, tied ones included. */
double bt_profile_parameter_bytes(const baton_profile *profile);

/* The profile as its file holds it. NULL if memory ran out. */
json_t *bt_profile_to_json(const baton_profile *profile);
/* Reads that back, from a whole document or from a member of one. */
baton_status bt_profile_from_json(baton_profile **out, bt_json root, int profile_batch);

/* NULL if memory ran out. */
baton_profile *bt_profile_copy(const baton_profile *profile);

/* The stated rate of products in a data type; 0 if the device has none. */
static inline double bt_device_flops(const bt_device_model *device, bt_job_dtype dtype)
{
    if (dtype == BT_JOB_FLOAT8)
        return device->float8_flops;
    if (dtype == BT_JOB_BFLOAT16 && !device->has_bfloat16)
        return 0;
    return dtype == BT_JOB_FLOAT32 ? device->single_flops : device->half_flops;
}

static inline double bt_cost_seconds(bt_node_cost cost)
{
    return cost.forward + cost.backward_input + cost.backward_weight;
}

#endif
