#include "base/common.h"
#include "launch/hostfile.h"
#include "support/support.h"

static const char *describe(const char *text)
{
    cli_hostfile file;
    const char *all = "";
    assert_ok(cli_hostfile_read(&file, scratch_text("hosts", text), &test_error));
    for (const cli_host_line *host = file.hosts; host < file.hosts + file.count; host++)
        all = test_format("%s%s %d %d%s;", all, host->name, host->slots, host->max_slots,
                          host->options);
    cli_hostfile_free(&file);
    return all;
}

Test(hostfile, every_way_to_write_the_same_hosts_gives_them)
{
    const char *const texts[] = {
        "a slots=2\nlocalhost\n",
        "a:2\nlocalhost",
        "a\nlocalhost\na\n",
        "a slots=1\nlocalhost\nA:1\n",
        "a cpu=2 # the big one\n\n# b\nlocalhost#\n",
        "\xef\xbb\xbf  a\tSLOTS = 2 \r\n\r\nLocalHost\r\n",
    };
    for (int i = 0; i < BT_COUNT(texts); i++)
        cr_assert_str_eq(describe(texts[i]), "a 2 0;localhost 0 0;", "%s", texts[i]);
}

Test(hostfile, what_only_mpirun_needs_is_kept)
{
    cr_assert_str_eq(describe("me@a max-slots=4 Port=22\nb:2 ifhn=b-ib user=me\n::1 slots=3"),
                     "me@a 4 4 port=22;b 2 0 ifhn=b-ib user=me;::1 3 0;");
}

Test(hostfile, a_mistake_is_named_with_its_line)
{
    const char *const cases[][2] = {
        {"", "hosts: lists no host"},
        {"# a\n", "hosts: lists no host"},
        {"a\nb slot=2", "hosts:2: unknown key 'slot'; did you mean 'slots'?"},
        {"a slots=two", "hosts:1: 'two' is not a number of slots"},
        {"a slots=0", "'0' is not a number of slots"},
        {"a slots=", "'' is not a number of slots"},
        {"a:-1", "'-1' is not a number of slots"},
        {"a:99999999999999999999", "is not a number of slots"},
        {"a 2", "'2' is not KEY=VALUE"},
        {"a b", "a line has one host"},
        {"a,b", "'a,b' is not the name of a host"},
        {"-a", "'-a' is not the name of a host"},
        {"a;b", "'a;b' is not the name of a host"},
        {":2", "'' is not the name of a host"},
        {"a user=$me", "'$me' is not a value for user"},
        {"a slots=3 max_slots=2", "slots is above max_slots"},
    };
    for (int i = 0; i < BT_COUNT(cases); i++) {
        cli_hostfile file;
        assert_refused(cli_hostfile_read(&file, scratch_text("hosts", cases[i][0]), &test_error),
                       cases[i][1]);
        cli_hostfile_free(&file);
    }
}
