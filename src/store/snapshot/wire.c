#include "store/snapshot/wire.h"

enum {
    MAX_NUMBER_BYTES = 10,
};

void wire_put_number(byte_vec *out, uint64_t number)
{
    vec_reserve(out, out->count + MAX_NUMBER_BYTES);
    for (; number >= 0x80; number >>= 7)
        out->items[out->count++] = (uint8_t)(number | 0x80);
    out->items[out->count++] = (uint8_t)number;
}

void wire_put_signed(byte_vec *out, int64_t number)
{
    uint64_t doubled = (uint64_t)number << 1;

    wire_put_number(out, number < 0 ? ~doubled : doubled);
}

void wire_put_text(byte_vec *out, const char *text)
{
    size_t length = strlen(text);

    wire_put_number(out, length);
    vec_append(out, text, length);
}

void wire_put_record(byte_vec *out, unsigned type, byte_vec *body)
{
    wire_put_number(out, type);
    wire_put_number(out, body->count);
    vec_append(out, body->items, body->count);
    body->count = 0;
}

int64_t wire_get_signed(struct byte_cursor *wire)
{
    uint64_t number = byte_cursor_leb128(wire);

    return (int64_t)(number & 1 ? ~(number >> 1) : number >> 1);
}
