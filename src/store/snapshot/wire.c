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

static void fail(struct wire *wire)
{
    wire->next = wire->end;
    wire->has_failed = true;
}

uint64_t wire_get_number(struct wire *wire)
{
    uint64_t number = 0;

    for (unsigned shift = 0; shift < 64 && wire->next < wire->end; shift += 7) {
        uint8_t byte = *wire->next++;

        if (shift == 63 && byte > 1)
            break;
        number |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return number;
    }
    fail(wire);
    return 0;
}

int64_t wire_get_signed(struct wire *wire)
{
    uint64_t number = wire_get_number(wire);

    return (int64_t)(number & 1 ? ~(number >> 1) : number >> 1);
}

struct wire wire_get_counted(struct wire *wire)
{
    uint64_t length = wire_get_number(wire);

    if (wire->has_failed || length > wire_left(wire)) {
        fail(wire);
        return *wire;
    }
    wire->next += length;
    return (struct wire){.next = wire->next - length, .end = wire->next};
}
