/* A host's note of the copy that it keeps of another's files. */
#include "runtime/saving/inventory.h"
#include "base/scan.h"
#include "fuzz.h"

bool fuzz_inventory(const uint8_t *data, size_t size)
{
    bt_arena arena = {0};
    bt_inventory inventory;
    bt_inventory_place place = {.kind = BT_PLACE_COPY, .root = "/copy"};
    bool accepted = fuzz_accepts(
        bt_inventory_parse(&inventory, (const char *)data, size, "note", &arena, &fuzz_error));
    for (int i = 0; accepted && i < inventory.files.count; i++) {
        char path[PATH_MAX];
        bt_inventory_path(path, &inventory, &place, inventory.files.items[i].path);
        fuzz_require(bt_starts_with(path, place.root) && !strstr(path, "/../"));
    }
    bt_arena_free(&arena);
    return accepted;
}
