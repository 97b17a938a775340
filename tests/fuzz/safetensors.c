/* safetensors headers, and every tensor that one describes. */
#include "model/safetensors.h"

#include "fuzz.h"

bool fuzz_safetensors(const uint8_t *data, size_t size)
{
    bt_safetensors *file;
    if (!fuzz_accepts(
            bt_safetensors_open(&file, fuzz_file("x.safetensors", data, size), &fuzz_error)))
        return false;
    for (int i = 0; i < file->tensor_count; i++) {
        const bt_stored_tensor *tensor = &file->tensors[i];
        fuzz_require(bt_safetensors_find(file, tensor->name) == tensor);
        fuzz_require(
            (size_t)tensor->offset + (size_t)tensor->count * bt_stored_bytes(tensor->type) <= size);
        void *values = malloc((size_t)tensor->count * BT_ELEMENT_BYTES + 1);
        fuzz_require(bt_safetensors_read(file, tensor, 0, tensor->count, BT_FLOAT32, values,
                                         &fuzz_error) == BATON_OK);
        fuzz_accepts(
            bt_safetensors_read(file, tensor, 0, tensor->count, BT_INT32, values, &fuzz_error));
        free(values);
    }
    bt_safetensors_metadata(file, "format");
    bt_safetensors_close(file);
    return true;
}
