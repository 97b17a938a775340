#include "saving/hosts.h"

#include <stdlib.h>

void write_first_host(void)
{
    write_inputs();
    assert_succeeded(run_shell("mkdir host0 host1 host2 host3; cp -r gpt text.txt host0"));
}

command_result run_beside_hosts(const char *testbed_flags, const char *script)
{
    scratch_text("script",
                 test_format("on() {\n"
                             "    hosts=$(echo $1 | sed 's/./host&,/g; s/,$//') ranks=${#1}\n"
                             "    shift\n"
                             "    mpirun --host $hosts -n $ranks \"$BATON\" \"$@\"\n"
                             "}\n"
                             "testbed() { '%s' \"$@\"; }\n%s\n",
                             source_path("tools/testbed"), script));
    command_result result = run_shell("'%s' --hosts 4 --rate none --apart --no-mpirun %s sh script",
                                      source_path("tools/testbed"), testbed_flags);
    if (result.status == 77)
        cr_skip_test("needs network namespaces");
    return result;
}

command_result run_on(const char *hosts, const char *format, ...)
{
    char arguments[2000];
    va_list args;
    va_start(args, format);
    bt_vformat(arguments, sizeof arguments, format, args);
    va_end(args);
    return run_beside_hosts("", test_format("on %s %s", hosts, arguments));
}

int count_files(const char *pattern)
{
    return (int)strtol(run_shell("ls -d %s 2>/dev/null | wc -l", pattern).out, NULL, 10);
}
