/* Reads little-endian fields from bytes that may be damaged. A read past the end gives 0 and marks
 * the cursor as failed, so that one check after several reads is enough. It is async-signal-safe.
 */
#ifndef DPROF_ABI_BYTE_CURSOR_H
#define DPROF_ABI_BYTE_CURSOR_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct byte_cursor {
    const uint8_t *next; /* not owned */
    uint64_t left_bytes;
    bool has_failed;
};

#define BYTE_CURSOR_FAILED ((struct byte_cursor){.has_failed = true})

/* A cursor that is further on by `count` items. */
static inline struct byte_cursor byte_cursor_after(struct byte_cursor cursor, uint64_t count,
                                                   size_t item_bytes)
{
    if (!cursor.next || !item_bytes || count > cursor.left_bytes / item_bytes)
        return BYTE_CURSOR_FAILED;
    return (struct byte_cursor){cursor.next + count * item_bytes,
                                cursor.left_bytes - count * item_bytes, false};
}

static inline uint64_t byte_cursor_fixed(struct byte_cursor *cursor, size_t size_bytes)
{
    const uint8_t *bytes = cursor->next;
    uint64_t value = 0;

    *cursor =
        size_bytes > sizeof value ? BYTE_CURSOR_FAILED : byte_cursor_after(*cursor, 1, size_bytes);
    if (bytes && !cursor->has_failed)
        memcpy(&value, bytes, size_bytes);
    return value;
}

/* The value of a signed field of 1 to 8 bytes. */
static inline int64_t sign_extend(uint64_t value, size_t size_bytes)
{
    unsigned spare_bits = -8 * size_bytes % 64;

    return (int64_t)(value << spare_bits) >> spare_bits;
}

/* Consumes that many bytes, and returns a cursor over them. */
static inline struct byte_cursor byte_cursor_take(struct byte_cursor *cursor, uint64_t size_bytes)
{
    struct byte_cursor part = {cursor->next, size_bytes, false};

    *cursor = byte_cursor_after(*cursor, size_bytes, 1);
    return cursor->has_failed ? BYTE_CURSOR_FAILED : part;
}

/* Fails on a number that doesn't fit in 64 bits. */
static inline uint64_t byte_cursor_any_leb128(struct byte_cursor *cursor, bool is_signed)
{
    uint64_t value = 0;

    for (unsigned shift = 0; shift < 64 && cursor->left_bytes; shift += 7) {
        uint64_t byte = *cursor->next++;

        cursor->left_bytes--;
        if (shift == 63 && byte && byte != (is_signed ? 0x7f : 1))
            break;
        value |= (byte & 0x7f) << shift;
        if (byte < 0x80)
            return is_signed && byte & 0x40 ? value | ~UINT64_C(0x7f) << shift : value;
    }
    *cursor = BYTE_CURSOR_FAILED;
    return 0;
}

static inline uint64_t byte_cursor_leb128(struct byte_cursor *cursor)
{
    return byte_cursor_any_leb128(cursor, false);
}

static inline int64_t byte_cursor_signed_leb128(struct byte_cursor *cursor)
{
    return (int64_t)byte_cursor_any_leb128(cursor, true);
}

/* A run of bytes that follows its length in LEB128. */
static inline struct byte_cursor byte_cursor_block(struct byte_cursor *cursor)
{
    uint64_t size_bytes = byte_cursor_leb128(cursor);

    return byte_cursor_take(cursor, size_bytes);
}

/* Returns NULL if the text isn't terminated. */
static inline const char *byte_cursor_text(struct byte_cursor *cursor)
{
    const char *text = (const char *)cursor->next;

    *cursor = byte_cursor_after(*cursor, text ? strnlen(text, cursor->left_bytes) + 1 : 0, 1);
    return cursor->has_failed ? NULL : text;
}

#endif
