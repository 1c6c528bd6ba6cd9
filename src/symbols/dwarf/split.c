#include "symbols/dwarf/split.h"

#include <inttypes.h>

#include "base/text.h"
#include "base/units.h"
#include "symbols/dwarf/package.h"

enum {
    MAX_PACKAGES = 16, /* each holds a descriptor */
};

struct open_package {
    struct debug_file file;
    struct dwarf_sections sections;
};

/* One look for one unit. */
struct lookup {
    struct dwarf_split *split;
    uint64_t id;
    struct debug_candidates candidates;
    struct dwarf_entry found;
};

const char *dwarf_split_name(struct dwarf_object *object, Dwarf_Die unit)
{
    const char *name = dwarf_access_string(object, unit, DW_AT_dwo_name);

    return name ? name : dwarf_access_string(object, unit, DW_AT_GNU_dwo_name);
}

static void add_packages(struct debug_candidates *candidates, const struct debug_origin *origin)
{
    const placed_file_vec *files = debug_places_files(origin->places);
    AUTO_FREE char *name = memory_format("%s.dwp", text_base_name(origin->module.text));

    debug_candidates_add_named(candidates, origin, "", name);
    debug_candidates_add(candidates, origin->dwarf, memory_format("%s.dwp", origin->dwarf.text));
    for (size_t i = 0; i < files->count; i++)
        if (files->items[i].is_package)
            debug_candidates_add(candidates, DEBUG_PATH_OWN,
                                 memory_copy_text(files->items[i].path));
}

static void open_packages(struct dwarf_split *split, notice_list *notices)
{
    struct debug_candidates candidates = {0};
    struct debug_file file;

    split->has_opened_packages = true;
    add_packages(&candidates, split->origin);
    while (split->packages.count < MAX_PACKAGES && debug_candidates_next(&candidates, &file)) {
        struct open_package *package = memory_zeroed(1, sizeof *package);

        package->file = file;
        dwarf_sections_list(&package->sections, &package->file.elf, DWARF_FILE_SPLIT);
        vec_push(&split->packages, package);
    }
    debug_candidates_report(&candidates, split->origin->module.text, split->packages.count > 0,
                            notices);
    debug_candidates_free(&candidates);
}

static struct dwarf_entry find_unit(struct dwarf_object *object, uint64_t id)
{
    struct dwarf_entry entry = {0};

    for (Dwarf_Die die; !entry.object && (die = dwarf_access_next_unit(object));) {
        if (dwarf_access_split_id(die) == id)
            entry = (struct dwarf_entry){object, dwarf_access_offset(die)};
        dwarf_dealloc_die(die);
    }
    return entry;
}

/* The sections are read at once, so that no .dwo file has to stay open. */
static bool load(struct lookup *lookup, struct dwarf_object *object, struct error *reason)
{
    uint64_t size_bytes = dwarf_sections_own_bytes(&object->sections);

    if (lookup->split->held_bytes + size_bytes > DWARF_MAX_BYTES)
        return error_set(reason, "it would take the module over the limit of %s of split DWARF",
                         units_format(UNIT_BYTES, DWARF_MAX_BYTES).text);
    if (!dwarf_sections_detach(&object->sections))
        return error_set(reason, "it is damaged");
    if (!dwarf_object_open(object, reason))
        return false;
    lookup->found = find_unit(object, lookup->id);
    if (!lookup->found.object)
        return error_set(reason, "it has no unit with the id %016" PRIx64, lookup->id);
    lookup->split->held_bytes += size_bytes;
    return true;
}

/* Takes the sections. */
static void try_sections(struct lookup *lookup, struct dwarf_sections sections, const char *path)
{
    struct dwarf_object *object = memory_zeroed(1, sizeof *object);
    struct error reason;

    object->sections = sections;
    if (load(lookup, object, &reason)) {
        vec_push(&lookup->split->objects, object);
        return;
    }
    debug_candidates_reject(&lookup->candidates, path, reason.message);
    dwarf_object_close(object);
    free(object);
}

/* A package that lacks the unit is worth a mention only if none has it. */
static void try_packages(struct lookup *lookup)
{
    struct open_package **packages = lookup->split->packages.items;
    size_t count = lookup->split->packages.count;
    struct dwarf_sections sections;
    struct error reason;
    bool is_listed = false;

    for (size_t i = 0; i < count && !lookup->found.object; i++) {
        if (dwarf_package_find(&packages[i]->sections, lookup->id, &sections)) {
            is_listed = true;
            try_sections(lookup, sections, packages[i]->file.path.text);
        }
    }
    error_format(&reason, "it has no unit with the id %016" PRIx64, lookup->id);
    for (size_t i = 0; i < count && !is_listed; i++)
        debug_candidates_reject(&lookup->candidates, packages[i]->file.path.text, reason.message);
}

static void try_files(struct lookup *lookup, const char *folder, const char *name)
{
    struct debug_file file;
    struct dwarf_sections sections;

    debug_candidates_add_named(&lookup->candidates, lookup->split->origin, folder, name);
    while (!lookup->found.object && debug_candidates_next(&lookup->candidates, &file)) {
        dwarf_sections_list(&sections, &file.elf, DWARF_FILE_SPLIT);
        try_sections(lookup, sections, file.path.text);
        debug_candidates_close_file(&file);
    }
}

static void report(const struct lookup *lookup, const char *name, notice_list *notices)
{
    struct dwarf_split *split = lookup->split;
    const char *module_path = split->origin->module.text;
    bool is_first_missing = !lookup->found.object && !split->has_reported_missing;

    if (is_first_missing || !split->has_reported_rejection)
        debug_candidates_report(&lookup->candidates, module_path, lookup->found.object != NULL,
                                notices);
    if (is_first_missing)
        notice_list_add(notices,
                        "%s lacks inlined calls where its split DWARF is missing, as %s is; "
                        "--symbols can name a folder with the .dwo or .dwp files",
                        module_path, name);
    split->has_reported_missing |= is_first_missing;
    split->has_reported_rejection |= lookup->candidates.rejected_count > 0;
}

struct dwarf_entry dwarf_split_find(struct dwarf_split *split, struct dwarf_object *object,
                                    Dwarf_Die skeleton, notice_list *notices)
{
    struct lookup lookup = {.split = split, .id = dwarf_access_split_id(skeleton)};
    const char *folder = dwarf_access_string(object, skeleton, DW_AT_comp_dir);
    const char *name = dwarf_split_name(object, skeleton);

    if (!split->has_opened_packages)
        open_packages(split, notices);
    if (lookup.id)
        try_packages(&lookup);
    if (lookup.id && !lookup.found.object)
        try_files(&lookup, folder ? folder : "", name);
    report(&lookup, name, notices);
    debug_candidates_free(&lookup.candidates);
    return lookup.found;
}

void dwarf_split_free(struct dwarf_split *split)
{
    for (size_t i = 0; i < split->objects.count; i++) {
        dwarf_object_close(split->objects.items[i]);
        free(split->objects.items[i]);
    }
    for (size_t i = 0; i < split->packages.count; i++) {
        dwarf_sections_free(&split->packages.items[i]->sections);
        debug_candidates_close_file(&split->packages.items[i]->file);
        free(split->packages.items[i]);
    }
    vec_free(&split->objects);
    vec_free(&split->packages);
}
