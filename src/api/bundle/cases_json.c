/* Reads cases that a person wrote, with tensors as nested arrays. */
#include "api/bundle/suite.h"

enum { MAX_FILE_BYTES = 256 << 20 };

typedef struct {
    bt_stored_tensor stored;
    double *values;
    int count;
    bt_arena *arena;
} nested_array;

static void read_values(nested_array *array, bt_json at, int depth)
{
    if (depth == array->stored.rank) {
        double *value = BT_PUSH(array->arena, array->values, array->count);
        if (!json_is_number(at.value))
            bt_json_fail(at, "expected a number");
        if (value)
            *value = json_number_value(at.value);
        return;
    }
    int length = (int)array->stored.dims[depth];
    if (!json_is_array(at.value) || bt_json_length(at) != length)
        bt_json_fail(at, "expected an array of %d, like the first", length);
    for (int i = 0; i < length && at.reader->status == BATON_OK; i++)
        read_values(array, bt_json_at(at, i), depth + 1);
}

static void read_tensor(bt_suite *suite, bt_json at, const char *name)
{
    nested_array array = {{.name = name, .type = BT_STORED_F64}, .arena = &suite->arena};
    for (const json_t *first = at.value;
         json_is_array(first) && array.stored.rank < BT_MAX_STORED_RANK;
         first = json_array_get(first, 0))
        array.stored.dims[array.stored.rank++] = (int64_t)json_array_size(first);
    read_values(&array, at, 0);
    array.stored.count = array.count;
    if (at.reader->status == BATON_OK)
        at.reader->status = bt_suite_add(suite, &array.stored, array.values, at.reader->err);
}

static void read_role(bt_suite *suite, bt_json at, int method, const char *name, bt_case_role role)
{
    if (!bt_case_role_has_names(role)) {
        read_tensor(suite, at, bt_suite_tensor_name(suite, method, name, role, NULL));
        return;
    }
    if (!json_is_object(at.value))
        bt_json_fail(at, "expected an object with a tensor for each name");
    for (void *item = json_object_iter(at.value); item && at.reader->status == BATON_OK;
         item = json_object_iter_next(at.value, item)) {
        const char *key = json_object_iter_key(item);
        read_tensor(suite, bt_json_get(at, key),
                    bt_suite_tensor_name(suite, method, name, role, key));
    }
}

static void read_case(bt_suite *suite, bt_json at, int *counts)
{
    static const char *const keys[] = {
        "method",  "name", "inputs",    "lengths", "output_gradients",
        "outputs", "loss", "gradients", NULL};
    const baton_model *model = suite->model;
    bt_json_allow_keys(at, keys);
    bt_json method_at =
        model->method_count > 1 ? bt_json_need(at, "method") : bt_json_get(at, "method");
    int method = 0;
    baton_error cause;
    if (bt_model_find_method(&method, model, bt_json_string(method_at, model->methods[0].name),
                             &cause) != BATON_OK) {
        bt_json_fail(method_at, "%s", cause.message);
        return;
    }
    char number[16];
    bt_format(number, sizeof number, "%d", counts[method]++);
    const char *name = bt_json_string(bt_json_get(at, "name"), number);
    if (!name[0] || strchr(name, '/'))
        bt_json_fail(at, "a case's name cannot be empty or have a '/'");

    int earlier_cases = suite->case_count;
    for (int role = 0; role < BT_CASE_ROLES && at.reader->status == BATON_OK; role++) {
        bt_json part = bt_json_get(at, bt_case_role_names[role]);
        if (part.value)
            read_role(suite, part, method, name, (bt_case_role)role);
    }
    if (suite->case_count == earlier_cases)
        bt_json_fail(at, "the case has no tensors, or the name '%s' of an earlier one", name);
}

baton_status bt_suite_read_json(bt_suite *suite, baton_error *err)
{
    static const char *const keys[] = {"format", "version", "cases", NULL};
    int *counts = BT_NEW(&suite->arena, int, suite->model->method_count);
    if (!counts)
        return bt_fail_memory(err);
    json_t *document;
    bt_json_reader reader = {suite->source, err,
                             bt_json_load(&document, suite->source, MAX_FILE_BYTES, err)};
    bt_json root = bt_json_root(&reader, document);
    bt_json_format(root, "baton-cases", 1);
    bt_json_allow_keys(root, keys);
    bt_json cases = bt_json_need(root, "cases");
    for (int i = 0; i < bt_json_length(cases) && reader.status == BATON_OK; i++)
        read_case(suite, bt_json_at(cases, i), counts);
    json_decref(document);
    return reader.status;
}
