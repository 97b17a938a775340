#include "base/random.h"

#include <math.h>
#include <string.h>

void bt_random_normal(float *out, int64_t first, int64_t count, float deviation, uint64_t key)
{
    /* Box-Muller gives two values for each draw. */
    for (int64_t pair = first / 2; 2 * pair < first + count; pair++) {
        uint64_t bits = bt_random(key, (uint64_t)pair);
        float radius = deviation * sqrtf(-2 * logf((float)((bits >> 40) + 1) * 0x1p-24f));
        float sine, cosine;
        sincosf((float)(bits & 0xFFFFFF) * 0x1p-24f * 2 * (float)M_PI, &sine, &cosine);
        int64_t at = 2 * pair - first;
        if (at >= 0)
            out[at] = radius * cosine;
        if (at + 1 < count)
            out[at + 1] = radius * sine;
    }
}

int64_t bt_random_permute(uint64_t key, int64_t index, int64_t count)
{
    enum { ROUNDS = 8 };
    int half_bits = 1;
    while (half_bits < 32 && (UINT64_C(1) << 2 * half_bits) < (uint64_t)count)
        half_bits++;
    uint64_t mask = (UINT64_C(1) << half_bits) - 1, value = (uint64_t)index;
    /* A Feistel network permutes a power of four; repeat it until the value is back in range. */
    do {
        uint64_t left = value >> half_bits, right = value & mask;
        for (uint64_t round = 0; round < ROUNDS; round++) {
            uint64_t mixed = left ^ (bt_random(key, right * ROUNDS + round) & mask);
            left = right;
            right = mixed;
        }
        value = left << half_bits | right;
    } while (value >= (uint64_t)count);
    return (int64_t)value;
}

uint64_t bt_hash(uint64_t key, const void *bytes, size_t size)
{
    /* Independent lanes keep the multipliers busy, so that large tensors hash at memory speed. */
    enum { LANES = 4, STRIDE = LANES * sizeof(uint64_t) };
    uint64_t lanes[LANES] = {key, key + 1, key + 2, key + 3};
    for (size_t at = 0; at < size; at += STRIDE) {
        uint64_t words[LANES] = {0};
        if (size - at >= STRIDE)
            memcpy(words, (const char *)bytes + at, STRIDE);
        else
            memcpy(words, (const char *)bytes + at, size - at);
        for (int i = 0; i < LANES; i++) {
            uint64_t x = (lanes[i] ^ words[i]) * 0xBF58476D1CE4E5B9u;
            lanes[i] = (x ^ x >> 32) * 0x94D049BB133111EBu;
            lanes[i] ^= lanes[i] >> 29;
        }
    }
    uint64_t hash = bt_random(key, size);
    for (int i = 0; i < LANES; i++)
        hash = bt_random(hash, lanes[i]);
    return hash;
}

uint64_t bt_hash_text(uint64_t key, const char *text)
{
    return bt_hash(key, text, strlen(text));
}
