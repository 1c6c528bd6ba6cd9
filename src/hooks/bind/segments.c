#include "hooks/bind/segments.h"

#include <string.h>
#include <sys/auxv.h>

#include "hooks/sys/kernel.h"

struct segments segments_find(const struct dl_find_object *found)
{
    const ElfW(Ehdr) *header = found->dlfo_map_start;
    struct segments segments = {.bias = found->dlfo_link_map->l_addr};

    if (segments_is_program(found->dlfo_link_map)) {
        segments.items = (const ElfW(Phdr) *)getauxval(AT_PHDR);
        segments.count = getauxval(AT_PHNUM);
    } else if (!memcmp(header->e_ident, ELFMAG, SELFMAG) &&
               header->e_phoff + header->e_phnum * sizeof *segments.items <= ARCH_MIN_PAGE_BYTES) {
        segments.items = (const ElfW(Phdr) *)((uintptr_t)header + header->e_phoff);
        segments.count = header->e_phnum;
    }
    return segments;
}

struct segments segments_of(const struct link_map *module)
{
    struct dl_find_object found;

    if (_dl_find_object(module->l_ld, &found) != 0 || found.dlfo_link_map != module)
        return (struct segments){0};
    return segments_find(&found);
}

const ElfW(Phdr) *
    segments_search(const struct segments *segments, uint32_t type, uintptr_t address)
{
    for (size_t i = 0; i < segments->count; i++) {
        const ElfW(Phdr) *segment = &segments->items[i];

        if (segment->p_type == type &&
            (!address || address - segments->bias - segment->p_vaddr < segment->p_memsz))
            return segment;
    }
    return NULL;
}

static uintptr_t page_of(uintptr_t address)
{
    return address & -arch_page_bytes();
}

/* The loader leaves a last page that is only partly in the range writable. */
struct window segments_relocated_window(const struct segments *segments)
{
    const ElfW(Phdr) *segment = segments_search(segments, PT_GNU_RELRO, 0);
    uintptr_t start = segment ? segments->bias + segment->p_vaddr : 0;

    return (struct window){page_of(start), page_of(start + (segment ? segment->p_memsz : 0)),
                           .protection = PROT_READ};
}

struct window segments_window_at(const struct segments *segments, uintptr_t address)
{
    const ElfW(Phdr) *segment = segments_search(segments, PT_LOAD, address);

    if (!segment || (segment->p_flags & PF_W))
        return segments_relocated_window(segments);

    uintptr_t start = segments->bias + segment->p_vaddr;

    return (struct window){page_of(start),
                           page_of(start + segment->p_memsz + arch_page_bytes() - 1),
                           .protection = PROT_READ | (segment->p_flags & PF_X ? PROT_EXEC : 0)};
}

static bool protect(const struct window *window, int protection)
{
    return KERNEL_CALL(SYS_mprotect, (long)window->start, (long)(window->end - window->start),
                       (long)protection) == 0;
}

bool segments_open(struct window *window)
{
    window->is_open = window->is_open || protect(window, window->protection | PROT_WRITE);
    window->was_refused |= !window->is_open;
    return window->is_open;
}

void segments_swap(struct window *window, uintptr_t *word, uintptr_t old, uintptr_t value)
{
    bool is_inside = (uintptr_t)word >= window->start && (uintptr_t)word < window->end;

    if (value != old && (!is_inside || segments_open(window)))
        __atomic_compare_exchange_n(word, &old, value, false, __ATOMIC_RELEASE, __ATOMIC_RELAXED);
}

bool segments_close(struct window *window)
{
    if (window->is_open)
        protect(window, window->protection);
    window->is_open = false;
    return !window->was_refused;
}
