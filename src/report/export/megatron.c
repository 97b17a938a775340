/* Megatron-LM: the flags for a pipeline layout. */
#include "report/export/export.h"

static int count_layers(const bt_export_job *job, int stage)
{
    const baton_profile *profile = job->profile;
    bool is_last = stage == job->plan->stage_count - 1;
    int first = stage == 0 ? 0 : profile->nodes[job->first_node[stage]].block;
    return (is_last ? profile->block_count : profile->nodes[job->first_node[stage + 1]].block) -
           first;
}

static void print_layout(bt_buffer *out, const bt_export_job *job)
{
    for (int s = 0; s < job->plan->stage_count; s++) {
        int layers = count_layers(job, s);
        bt_buffer_puts(out, s == 0 ? "E" : "|");
        if (layers > 1)
            bt_buffer_printf(out, "t*%d", layers);
        else if (layers == 1)
            bt_buffer_puts(out, "t");
    }
    bt_buffer_puts(out, "L");
}

static void note_layers(const bt_export_job *job)
{
    const baton_profile *profile = job->profile;
    int first = 0, last = profile->node_count - 1;
    while (profile->nodes[first].block < 0)
        first++;
    while (profile->nodes[last].block == profile->block_count)
        last--;
    bt_export_note(
        job,
        "Nodes '%.200s' to '%.200s' were taken as the %d decoder layers. Start %d ranks, "
        "times the tensor-parallel size.",
        profile->nodes[first].name, profile->nodes[last].name, profile->block_count,
        job->group_count * job->plan->stages[0].device_count);
}

baton_status bt_export_megatron(const bt_export_job *job, baton_error *err)
{
    const baton_plan *plan = job->plan;
    if (job->profile->block_count == 0)
        return bt_fail_input(err, "it runs only transformers, and no node is named like a numbered "
                                  "layer ('layers.7.mlp', 'Layer_7')");
    bt_buffer flags = {0};
    bt_buffer_printf(&flags,
                     "--pipeline-model-parallel-size %d --num-layers %d "
                     "--pipeline-model-parallel-layout \"",
                     job->group_count, job->profile->block_count);
    print_layout(&flags, job);
    bt_buffer_printf(&flags, "\" --micro-batch-size %d --global-batch-size %d", plan->micro_batch,
                     plan->global_batch);
    if (plan->stages[0].recompute)
        bt_buffer_puts(&flags, " --recompute-granularity full --recompute-method uniform "
                               "--recompute-num-layers 1");
    bt_buffer_puts(&flags, "\n");
    bt_export_add_text(job, "megatron.args", &flags);
    note_layers(job);
    return BATON_OK;
}
