#include "symbols/elf_symbols.h"

#include "base/map.h"
#include "symbols/arch.h"

static bool is_function(const GElf_Sym *symbol)
{
    int type = GELF_ST_TYPE(symbol->st_info);

    return (type == STT_FUNC || type == STT_GNU_IFUNC) && symbol->st_shndx != SHN_UNDEF;
}

static void add_symbol(struct symbol_table *table, const GElf_Sym *symbol, const char *name,
                       uint64_t reach_bytes)
{
    /* mold names its stubs "name$plt"; elf_symbols_add_stubs does that for every linker. */
    if (!name || !*name || strstr(name, "$plt"))
        return;
    symbol_table_add(table, (struct symbol){
                                .address = symbol->st_value,
                                .name = name,
                                .size_bytes = (uint32_t)MIN(
                                    symbol->st_size ? symbol->st_size : reach_bytes, UINT32_MAX),
                                .has_size = symbol->st_size != 0,
                                .is_local = GELF_ST_BIND(symbol->st_info) == STB_LOCAL,
                            });
}

static Elf_Scn *find_section(Elf *elf, Elf_Scn *after, GElf_Word type, GElf_Shdr *header)
{
    while ((after = elf_nextscn(elf, after)))
        if (gelf_getshdr(after, header) && header->sh_type == type)
            return after;
    return NULL;
}

static bool add_section(struct symbol_table *table, Elf *elf, GElf_Word type)
{
    GElf_Shdr header;
    Elf_Scn *section = find_section(elf, NULL, type, &header);
    Elf_Data *data = section ? elf_getdata(section, NULL) : NULL;
    GElf_Sym symbol;

    for (int i = 0; data && gelf_getsym(data, i, &symbol); i++) {
        GElf_Shdr code;
        uint64_t reach_bytes = 1;

        if (!is_function(&symbol))
            continue;
        /* Among exported symbols alone, the next one says nothing about where this one ends. */
        if (!symbol.st_size && type == SHT_SYMTAB &&
            gelf_getshdr(elf_getscn(elf, symbol.st_shndx), &code))
            reach_bytes = code.sh_addr + code.sh_size - symbol.st_value;
        add_symbol(table, &symbol, elf_strptr(elf, header.sh_link, symbol.st_name), reach_bytes);
    }
    return data != NULL;
}

/* Reads the values of the first DT_NUM dynamic tags. */
static void read_dynamic(const struct elf_file *file, uint64_t values[DT_NUM])
{
    for (size_t i = 0; i < file->segments.count; i++) {
        const GElf_Phdr *segment = &file->segments.items[i];
        struct elf_range range = {.offset = segment->p_offset, .size_bytes = segment->p_filesz};
        Elf64_Dyn *entries = segment->p_type == PT_DYNAMIC ? elf_file_read(file, range) : NULL;

        for (size_t j = 0; entries && j < range.size_bytes / sizeof *entries && entries[j].d_tag;
             j++)
            if (entries[j].d_tag > 0 && entries[j].d_tag < DT_NUM)
                values[entries[j].d_tag] = entries[j].d_un.d_val;
        free(entries);
    }
}

/* The dynamic segment gives no count of symbols. The table ends at the next one that it locates,
 * or sooner, at the first entry that is no symbol. */
static void add_from_segments(struct symbol_table *table, const struct elf_file *file)
{
    uint64_t values[DT_NUM] = {0};

    read_dynamic(file, values);

    struct elf_range symbol_range = elf_file_range_at(file, values[DT_SYMTAB]);
    struct elf_range name_range = elf_file_range_at(file, values[DT_STRTAB]);

    if (!file->is_native || !values[DT_SYMTAB] || values[DT_STRTAB] <= values[DT_SYMTAB])
        return;
    symbol_range.size_bytes = MIN(symbol_range.size_bytes, values[DT_STRTAB] - values[DT_SYMTAB]);
    name_range.size_bytes = MIN(name_range.size_bytes, values[DT_STRSZ]);

    Elf64_Sym *symbols = elf_file_read(file, symbol_range);
    char *names = elf_file_read(file, name_range);
    size_t count = symbols && names ? symbol_range.size_bytes / sizeof *symbols : 0;

    for (size_t i = 0; i < count && symbols[i].st_name < name_range.size_bytes; i++) {
        names[name_range.size_bytes - 1] = '\0';
        if (is_function(&symbols[i]) && elf_file_range_at(file, symbols[i].st_value).size_bytes)
            add_symbol(table, &symbols[i], names + symbols[i].st_name, 1);
    }
    free(symbols);
    free(names);
}

void elf_symbols_add(struct symbol_table *table, const struct elf_file *file)
{
    Elf *elf = elf_file_begin(file);

    if (elf && !add_section(table, elf, SHT_SYMTAB) && !add_section(table, elf, SHT_DYNSYM))
        add_from_segments(table, file);
    elf_end(elf);
}

/* Maps the address of each indirect function's resolver to its shortest name. */
static void map_resolvers(struct map *names, Elf *elf)
{
    GElf_Shdr header;
    Elf_Scn *section = find_section(elf, NULL, SHT_SYMTAB, &header);

    if (!section)
        section = find_section(elf, NULL, SHT_DYNSYM, &header);

    Elf_Data *data = section ? elf_getdata(section, NULL) : NULL;
    GElf_Sym symbol;

    for (int i = 0; data && gelf_getsym(data, i, &symbol); i++) {
        if (GELF_ST_TYPE(symbol.st_info) != STT_GNU_IFUNC)
            continue;

        const char *name = elf_strptr(elf, header.sh_link, symbol.st_name);
        const char *known = map_get_pointer(names, symbol.st_value);

        if (name && (!known || strlen(name) < strlen(known)))
            map_put(names, symbol.st_value, (uintptr_t)name);
    }
}

static const char *relocation_name(Elf *elf, const GElf_Shdr *header, const GElf_Rela *relocation,
                                   struct map *resolvers)
{
    Elf_Scn *symbols = elf_getscn(elf, header->sh_link);
    GElf_Shdr symbols_header;
    GElf_Sym symbol;

    if (GELF_R_TYPE(relocation->r_info) == ARCH_RELOCATION_INDIRECT) {
        if (!resolvers->count) {
            map_put(resolvers, 0, (uintptr_t) "");
            map_resolvers(resolvers, elf);
        }
        return map_get_pointer(resolvers, (uint64_t)relocation->r_addend);
    }
    if (!gelf_getshdr(symbols, &symbols_header) ||
        !gelf_getsym(elf_getdata(symbols, NULL), (int)GELF_R_SYM(relocation->r_info), &symbol))
        return NULL;
    return elf_strptr(elf, symbols_header.sh_link, symbol.st_name);
}

/* Maps each slot that a stub jumps through to the stub's index, plus one. */
static void find_stubs(const struct elf_file *file, plt_stub_vec *stubs, struct map *slots)
{
    for (size_t i = 0; i < file->plts.count; i++) {
        struct elf_range plt = file->plts.items[i];
        uint8_t *code = elf_file_read(file, plt);

        if (code)
            arch_find_plt_stubs(code, plt.size_bytes, plt.address, stubs);
        free(code);
    }
    for (size_t i = 0; i < stubs->count; i++)
        map_put(slots, stubs->items[i].slot_address, i + 1);
}

static void add_stub(struct symbol_table *table, const struct elf_file *file, uint64_t address,
                     const char *target)
{
    char *name = memory_format("%s@plt", target);
    uint64_t size_bytes = ARCH_PLT_STUB_BYTES;

    for (size_t i = 0; i < file->plts.count; i++)
        if (address - file->plts.items[i].address < file->plts.items[i].size_bytes)
            size_bytes = MIN(size_bytes, file->plts.items[i].address +
                                             file->plts.items[i].size_bytes - address);
    symbol_table_add(table, (struct symbol){.address = address,
                                            .name = name,
                                            .size_bytes = (uint32_t)size_bytes,
                                            .has_size = true});
    free(name);
}

void elf_symbols_add_stubs(struct symbol_table *table, const struct elf_file *file)
{
    Elf *elf = file->is_native && file->plts.count ? elf_file_begin(file) : NULL;
    plt_stub_vec stubs = {0};
    struct map slots = {0};
    struct map resolvers = {0};
    GElf_Shdr header;
    GElf_Rela relocation;

    if (!elf)
        return;
    find_stubs(file, &stubs, &slots);
    for (Elf_Scn *section = NULL;
         stubs.count && (section = find_section(elf, section, SHT_RELA, &header));) {
        Elf_Data *data = elf_getdata(section, NULL);

        for (int i = 0; data && gelf_getrela(data, i, &relocation); i++) {
            uint64_t stub = map_get(&slots, relocation.r_offset);
            const char *name = stub ? relocation_name(elf, &header, &relocation, &resolvers) : NULL;

            if (name && *name)
                add_stub(table, file, stubs.items[stub - 1].address, name);
        }
    }
    vec_free(&stubs);
    map_free(&slots);
    map_free(&resolvers);
    elf_end(elf);
}
