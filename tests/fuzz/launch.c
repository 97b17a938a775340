/* A hostfile, and then lines between launch, its watchers and its ranks. */
#include "fuzz.h"
#include "launch/hostfile.h"
#include "training/protocol.h"

static bool reads_hostfile(fuzz_part part)
{
    cli_hostfile file;
    bool accepted = fuzz_accepts(
        cli_hostfile_read(&file, fuzz_file("hosts", part.data, part.size), &fuzz_error));
    fuzz_require(!accepted || file.count > 0);
    for (int i = 0; accepted && i < file.count; i++) {
        const cli_host_line *host = &file.hosts[i];
        fuzz_require(host->name[0] && host->name[0] != '-' && host->slots >= 0);
        fuzz_require(!strpbrk(host->name, " \n;$`'\"") && !strpbrk(host->options, "\n;$`'\""));
    }
    cli_hostfile_free(&file);
    return accepted;
}

static void read_message(fuzz_part part)
{
    cli_order order;
    cli_report report;
    char *line = strndup((const char *)part.data, part.size);
    fuzz_require(line);
    if (cli_read_order(&order, line))
        fuzz_require(order.job >= 0 && order.wish <= CLI_END);
    if (cli_read_report(&report, line))
        fuzz_require(report.rank >= -1 &&
                     strlen(report.error.message) < sizeof report.error.message);
    free(line);
}

bool fuzz_launch(const uint8_t *data, size_t size)
{
    fuzz_part rest = {data, size};
    bool accepted = reads_hostfile(fuzz_next_part(&rest));
    while (rest.size)
        read_message(fuzz_next_part(&rest));
    return accepted;
}
