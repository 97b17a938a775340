/* Models and data on hosts that lack them. */
#include "saving/hosts.h"

#include <math.h>

#define ONE_STEP " --threads 1 --global-batch 4 --micro-batch 1 --stages 1 --steps 1"

TestSuite(inputs, .init = write_first_host);

static void assert_same_first_step(const char *run, const char *other, const char *key)
{
    double got = metric(read_metrics(run), 1, key), want = metric(read_metrics(other), 1, key);
    cr_assert_leq(fabs(got / want - 1), ROUNDING, "%s is %g, not %g", key, got, want);
}

Test(inputs, a_host_gets_one_copy_which_lasts_until_the_original_changes)
{
    assert_succeeded(run_shell("seq 400000 >host0/text.txt; cp -r gpt host2"));
    const char *flags = "train --model gpt --data text.txt --checkpoint-every 0" ONE_STEP;
    command_result result = run_on("0112", "%s --out first", flags);
    assert_succeeded(result);
    cr_assert_eq(count_of(result.err, "from host0 to 1 host\n"), 1, "%s", result.err);
    cr_assert_eq(count_of(result.err, "from host0 to 2 hosts\n"), 1, "%s", result.err);
    cr_assert_eq(count_files("host[12]/first"), 0);

    /* Host 2 was killed while it received the text. */
    assert_succeeded(run_shell("copy=$(find host2/.cache -name text.txt); cmp $copy host0/text.txt "
                               "&& truncate -s 99 $copy && mv $copy $copy.1-1.tmp"));
    result = run_on("012", "%s --out second", flags);
    assert_succeeded(result);
    cr_assert_eq(count_of(result.err, "sending"), 1, "%s", result.err);
    assert_contains(result.err, "from host0 to 1 host\n");
    cr_assert_str_empty(run_shell("find host2 -name '*.tmp'").out);

    /* Neither its size nor its time shows the change. */
    assert_succeeded(run_shell("cd host0; tr 1 2 <text.txt >new; touch -r text.txt new; "
                               "cp -p new text.txt"));
    assert_succeeded(run_on("01", "%s --out third", flags));

    assert_succeeded(run_shell("seq 400 >host1/text.txt"));
    assert_failed(run_on("01", "%s --out fourth", flags), 2, "different files or options: data");
    /* Only a run that resumes may do without the originals. */
    assert_failed(run_on("2", "%s --out second", flags), 2, "text.txt");
}

Test(inputs, everything_that_a_run_reads_outlives_the_host_that_had_it)
{
    assert_succeeded(run_shell(
        "cd host0; cp -r '%s' lm; mkdir -p 'a, b' $'texts/\\xe9' texts/z; "
        "sed -i \"s|\\(base_model_name_or_path\\\": \\)[^,]*|\\1\\\"lm/model\\\"|\" "
        "lm/adapter/adapter_config.json; mv lm/model/model.safetensors weights.safetensors; "
        "for at in $'texts/\\xe9/part' texts/z/part 'a, b/held'; do "
        "for i in $(seq 50); do printf \"\\\\$((RANDOM %% 7 + 1))\"; done >\"$at\"; done; "
        "cp 'a, b/held' texts/z/same; "
        "printf 'adapter: lm/adapter\\nweights: weights.safetensors\\nseq-len: 8\\n' >flags.yaml",
        source_path("tests/fixtures/transformers/llama")));
    const char *flags = "train --config flags.yaml --data 'texts/*/*,./texts/../texts/z' "
                        "--eval-data 'a, b' --tokenizer bytes --resume --out run" ONE_STEP;
    assert_succeeded(run_shell("cd host0; $BATON %s --out ../whole", flags));
    assert_succeeded(run_on("01", "%s --dry-run", flags));
    command_result result = run_on("21", "%s", flags);
    assert_succeeded(result);
    assert_contains(result.err, "lm/model: taking the copy that host1 has kept");
    assert_contains(result.err, "left out as validation data");
    assert_same_first_step("host2/run", "whole", "loss");
    assert_same_first_step("host2/run", "whole", "eval_loss");
    cr_assert_str_eq(
        json_string_value(json_object_get(read_json("host2/run/adapter/adapter_config.json"),
                                          "base_model_name_or_path")),
        test_format("%s/lm/model", strtok((char *)run_shell("pwd -P").out, "\n")));
}

Test(inputs, a_model_from_the_hub_is_fetched_by_one_host)
{
    const char *commit = "1111111111111111111111111111111111111111";
    assert_succeeded(
        run_shell("mkdir -p host0/.cache/hub/models--maker--tiny; cd $_; mkdir refs snapshots; "
                  "printf %s >refs/main; cp -r '%s' snapshots/%s; cd -; cp -r host0/.cache host2; "
                  "printf '\\1\\2\\3\\4\\5%%.0s' $(seq 20) >host0/text.txt",
                  commit, source_path("tests/fixtures/transformers/llama/model"), commit));
    const char *flags = "train --model maker/tiny --data text.txt --seq-len 8 --lora-rank 2 "
                        "--resume --out run" ONE_STEP;
    command_result result = run_beside_hosts(
        "", test_format("export HF_HUB_OFFLINE=1; on 012 %s && on 12 %s --steps 2", flags, flags));
    assert_succeeded(result);
    assert_contains(result.err, "sending maker/tiny");
    cr_assert_str_empty(run_shell("find host2/.cache/copies -name '*.safetensors'").out);
    const json_t *config = read_json("host1/run/adapter/adapter_config.json");
    cr_assert_str_eq(json_string_value(json_object_get(config, "base_model_name_or_path")),
                     "maker/tiny");
    cr_assert_str_eq(json_string_value(json_object_get(config, "revision")), commit);
}

Test(inputs, eval_and_generate_send_theirs_too)
{
    const char *const commands[] = {
        "eval --model lm --data text.txt --threads 1 --max-samples 4",
        "generate --model lm --prompt-file prompt --tokenizer words/own.json --max-tokens 4 "
        "--threads 1"};
    assert_succeeded(run_shell("cd host0; cp -r '%s' lm; echo Once >prompt; mkdir words; "
                               "cp lm/tokenizer.json words/own.json",
                               source_path("tests/fixtures/preferences/model")));
    for (int i = 0; i < 2; i++) {
        command_result result = run_on("01", "%s", commands[i]);
        assert_succeeded(result);
        cr_assert_str_eq(result.out, run_shell("cd host0; $BATON %s", commands[i]).out);
    }
}
