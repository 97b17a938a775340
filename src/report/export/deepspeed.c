/* DeepSpeed: stage boundaries. No argument takes them, so a subclass comes with them. */
#include "report/export/export.h"

static void print_subclass(bt_buffer *out, const json_t *parts)
{
    bt_buffer_puts(out, "\"\"\"baton-deepspeed, version 1: a PipelineModule with planned stages."
                        "\"\"\"\n\n"
                        "from deepspeed.pipe import PipelineModule\n\n"
                        "PARTS = ");
    bt_json_print(out, parts, 0);
    bt_buffer_puts(
        out,
        "\n\nclass PlannedPipelineModule(PipelineModule):\n"
        "    def _partition_layers(self, method=None):\n"
        "        if len(self._layer_specs) != PARTS[-1] or self.num_stages != len(PARTS) - 1:\n"
        "            raise ValueError(f\"the plan has {PARTS[-1]} layers in {len(PARTS) - 1} "
        "stages\")\n"
        "        self.parts = list(PARTS)\n"
        "        self._set_bounds(start=PARTS[self.stage_id], stop=PARTS[self.stage_id + 1])\n");
}

baton_status bt_export_deepspeed(const bt_export_job *job, baton_error *err)
{
    const baton_plan *plan = job->plan;
    json_t *layers = json_array(), *parts = json_array();
    int count = 0;
    for (int i = 0; i < job->profile->node_count; i++) {
        if (job->profile->nodes[i].is_input)
            continue;
        if (job->first_node[job->stage_of[i]] == i)
            bt_json_push(&parts, json_integer(count));
        bt_json_push(&layers, bt_json_text(job->profile->nodes[i].name));
        count++;
    }
    bt_json_push(&parts, json_integer(count));

    bt_buffer subclass = {0};
    print_subclass(&subclass, parts);
    int replicas = plan->stages[0].device_count;
    bt_export_add_json(job, "deepspeed.json",
                       json_pack("{s:s, s:i, s:i, s:i, s:o, s:o, s:i, s:{s:i, s:i, s:i}}", "format",
                                 "baton-deepspeed", "version", 1, "num_stages", plan->stage_count,
                                 "world_size", plan->stage_count * replicas, "parts", parts,
                                 "layers", layers, "activation_checkpoint_interval",
                                 (int)plan->stages[0].recompute, "config", "train_batch_size",
                                 plan->global_batch, "train_micro_batch_size_per_gpu",
                                 plan->micro_batch, "gradient_accumulation_steps",
                                 bt_plan_micro_batches(plan) / replicas));
    bt_export_add_text(job, "planned_pipeline.py", &subclass);
    bt_export_note(job,
                   "Give PlannedPipelineModule (planned_pipeline.py) one entry for each of the %d "
                   "names in \"layers\", in that order, and use ZeRO stage 0 or 1.",
                   count);
    if (job->profile->tie_count)
        bt_export_note(job, "Declare the layers that share a weight with TiedLayerSpec.");
    return job->result->arena.failed ? bt_fail_memory(err) : BATON_OK;
}
