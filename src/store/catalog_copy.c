#include "store/catalog_copy.h"

static uint32_t known_id(const struct catalog_copy *copy, enum table_id table, uint32_t id)
{
    return id < copy->new_ids[table].count ? copy->new_ids[table].items[id] : 0;
}

static void copy_annotation(struct catalog_copy *copy, enum table_id table, uint32_t id,
                            uint32_t new_id)
{
    if (table == TABLE_FRAME) {
        const struct frame_def *frame = catalog_frame(copy->from, id);

        catalog_set_symbol(copy->to, new_id, frame->rank,
                           catalog_copy_entry(copy, TABLE_LOCATION, frame->location));
    } else if (table == TABLE_THREAD) {
        const struct thread_def *thread = catalog_thread(copy->from, id);

        if (thread->name)
            catalog_set_thread_name(copy->to, new_id,
                                    catalog_copy_entry(copy, TABLE_STRING, thread->name));
        catalog_set_thread_facts(copy->to, new_id, thread->facts);
    }
}

static uint32_t copy_fields(struct catalog_copy *copy, enum table_id table, uint32_t id)
{
    const struct schema *schema = catalog_schema(table);
    union catalog_entry entry = {0};

    for (size_t i = 0; i < schema->field_count; i++) {
        const struct field *field = &schema->fields[i];
        uint64_t value = catalog_field_get(catalog_entry(copy->from, table, id), field);

        if (field->type == FIELD_ID)
            value = catalog_copy_entry(copy, field->table, (uint32_t)value);
        catalog_field_set(&entry, field, value);
    }
    return catalog_intern(copy->to, table, &entry);
}

static uint32_t copy_one(struct catalog_copy *copy, enum table_id table, uint32_t id)
{
    uint32_t new_id = table == TABLE_STRING
                          ? catalog_add_string(copy->to, catalog_string(copy->from, id))
                          : copy_fields(copy, table, id);

    copy_annotation(copy, table, id, new_id);
    if (id >= copy->new_ids[table].count)
        vec_resize(&copy->new_ids[table], catalog_count(copy->from, table));
    copy->new_ids[table].items[id] = new_id;
    return new_id;
}

/* Ancestors go first, in a loop: recursion would be thousands of calls deep. */
static uint32_t copy_stack(struct catalog_copy *copy, uint32_t id)
{
    uint32_t new_id = 0;

    for (; id && !known_id(copy, TABLE_STACK, id); id = catalog_stack(copy->from, id)->parent)
        vec_push(&copy->pending, id);
    while (copy->pending.count)
        new_id = copy_one(copy, TABLE_STACK, copy->pending.items[--copy->pending.count]);
    return new_id;
}

uint32_t catalog_copy_entry(struct catalog_copy *copy, enum table_id table, uint32_t id)
{
    uint32_t new_id = known_id(copy, table, id);

    if (new_id || !id)
        return new_id;
    return table == TABLE_STACK ? copy_stack(copy, id) : copy_one(copy, table, id);
}

void catalog_copy_refresh(struct catalog_copy *copy, enum table_id table, uint32_t id)
{
    copy_annotation(copy, table, id, catalog_copy_entry(copy, table, id));
}

void catalog_copy_reset(struct catalog_copy *copy)
{
    for (enum table_id table = 0; table < TABLE_COUNT; table++)
        vec_free(&copy->new_ids[table]);
    vec_free(&copy->pending);
}
