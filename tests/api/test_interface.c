/* What the headers and the shared library show to a user's program. */
#include "support/support.h"

static const char *compile_flags(void)
{
    return test_format("-I'%s' $(pkg-config --cflags '%s') -Wall -Wextra -Wpedantic -Werror",
                       source_path("include"),
                       build_path("meson-uninstalled/baton-uninstalled.pc"));
}

static void assert_each_header_compiles(const char *compiler)
{
    command_result result =
        run_shell("for h in '%s'/*.h; do printf '#include \"%%s\"\\nint main(void) {return 0;}\\n' "
                  "\"$h\" | %s %s -fsyntax-only - || exit 1; done",
                  source_path("include/baton"), compiler, compile_flags());
    cr_assert_eq(result.status, 0, "%s", result.err);
}

Test(interface, each_header_compiles_alone_as_c)
{
    assert_each_header_compiles("cc -x c -std=c11");
}

Test(interface, each_header_compiles_alone_as_cpp)
{
    if (run_shell("command -v c++").status != 0)
        cr_skip_test("needs a C++ compiler");
    assert_each_header_compiles("c++ -x c++ -std=c++11");
}

Test(interface, the_umbrella_header_has_all_and_each_gives_c_linkage)
{
    command_result result = run_shell(
        "cd '%s'; for h in *.h; do"
        " [ $h = baton.h ] || grep -qF \"baton/$h\" baton.h || echo $h is not in baton.h;"
        " ! grep -q '^BATON_API' $h || grep -q 'extern \"C\"' $h || echo $h lacks C linkage; done",
        source_path("include/baton"));
    cr_assert_str_empty(result.out, "%s", result.out);
}

Test(interface, the_library_exports_what_the_headers_declare_and_no_more)
{
    command_result result =
        run_shell("cat '%s'/*.h | tr '\\n' ' ' | grep -oE 'BATON_API [^(;#]*\\(' | grep -oE "
                  "'baton_\\w+\\($' |"
                  " tr -d '(' | sort -u >declared; grep -qx baton_session_run declared &&"
                  " nm -D --defined-only '%s' | awk '{print $3}' | sort | diff declared -",
                  source_path("include/baton"), build_path("libbaton.so"));
    cr_assert_eq(result.status, 0, "%s%s", result.out, result.err);
}

Test(interface, the_xor_example_has_under_80_lines)
{
    cr_assert_eq(run_shell("[ $(wc -l <'%s') -lt 80 ]", source_path("examples/xor/xor.c")).status,
                 0);
}
