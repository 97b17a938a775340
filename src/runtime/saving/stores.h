/* Which hosts see the same run folder. Each distinct folder is a store: a shared file system gives
 * one, and hosts that share nothing give one each. The first rank that sees a store is its keeper,
 * and the only one that renames or removes anything in it. */
#ifndef BT_RUNTIME_SAVING_STORES_H
#define BT_RUNTIME_SAVING_STORES_H

#include "runtime/ranks/team.h"

/* What must outlive the loss of any one host is kept in so many. */
enum { BT_COPIES = 2 };

/* The file by which hosts recognise a folder. A killed job may leave one. */
#define BT_STORE_MARK ".shared-"

typedef struct {
    baton_team *team;
    int count, own;
    int *keepers; /* by store, rising; the first is rank 0 */
    int *of_rank; /* -1 for a rank that has none */
    bool is_keeper;
} bt_stores;

typedef enum {
    BT_STORES_OF_RANK_0, /* no other rank will touch the folder */
    BT_STORES_CREATED,   /* on every host that lacks one */
    BT_STORES_READ_ONLY, /* writes nothing, and may take one folder for several */
} bt_store_search;

/* Collective. */
baton_status bt_stores_find(bt_stores *out, baton_team *team, const char *folder,
                            bt_store_search search, bt_arena *arena, baton_error *err);

/* Collective. Leaves each keeper's `count` values in `all`, by store, on every rank. */
baton_status bt_stores_gather(const bt_stores *stores, int64_t *all, const int64_t *own, int count,
                              baton_error *err);

#endif
