#include "symbols/elf/elf_symbols.h"

#include "arch/plt.h"
#include "base/map.h"
#include "base/os/io.h"
#include "base/text.h"
#include "symbols/elf/go_table.h"

static bool is_function(const GElf_Sym *symbol)
{
    int type = GELF_ST_TYPE(symbol->st_info);

    return (type == STT_FUNC || type == STT_GNU_IFUNC) && symbol->st_shndx != SHN_UNDEF;
}

/* Assembly often gives its functions no type. Names that start with a dot or a dollar are the
 * tools' own marks. */
static bool is_label(const GElf_Sym *symbol, const GElf_Shdr *section, const char *name)
{
    return GELF_ST_TYPE(symbol->st_info) == STT_NOTYPE && section->sh_flags & SHF_EXECINSTR &&
           symbol->st_value - section->sh_addr < section->sh_size && name && *name != '.' &&
           *name != '$';
}

/* Those that can be written may hold a lock, which goes by their name. */
static bool is_variable(const GElf_Sym *symbol, const GElf_Shdr *section)
{
    return GELF_ST_TYPE(symbol->st_info) == STT_OBJECT && symbol->st_size &&
           (section->sh_flags & (SHF_WRITE | SHF_EXECINSTR)) == SHF_WRITE;
}

/* A linker also makes hidden symbols local, which are no file's own. */
static bool is_static(const GElf_Sym *symbol)
{
    return GELF_ST_BIND(symbol->st_info) == STB_LOCAL &&
           GELF_ST_VISIBILITY(symbol->st_other) == STV_DEFAULT;
}

static void add_symbol(struct symbol_table *table, const GElf_Sym *symbol, const char *name,
                       uint64_t reach_bytes, uint32_t unit)
{
    if (!name || !*name || symbol_table_is_full(table) ||
        strnlen(name, SYMBOL_MAX_NAME_BYTES) == SYMBOL_MAX_NAME_BYTES)
        return;
    /* mold names its stubs "name$plt"; elf_symbols_add_stubs does that for every linker. */
    if (strstr(name, "$plt"))
        return;
    symbol_table_add(table, (struct symbol){
                                .address = symbol->st_value,
                                .name = name,
                                .size_bytes = (uint32_t)MIN(
                                    symbol->st_size ? symbol->st_size : reach_bytes, UINT32_MAX),
                                .has_size = symbol->st_size != 0,
                                .is_local = GELF_ST_BIND(symbol->st_info) == STB_LOCAL,
                                .is_weak = GELF_ST_BIND(symbol->st_info) == STB_WEAK,
                                .is_label = GELF_ST_TYPE(symbol->st_info) == STT_NOTYPE,
                                .is_variable = GELF_ST_TYPE(symbol->st_info) == STT_OBJECT,
                                .unit = is_static(symbol) ? unit & SYMBOL_MAX_UNITS : 0,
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
    GElf_Shdr header = {0};
    Elf_Data *data = elf_getdata(find_section(elf, NULL, type, &header), NULL);
    GElf_Sym symbol;
    uint32_t unit = 0;

    for (int i = 0; data && gelf_getsym(data, i, &symbol); i++) {
        const char *name = elf_strptr(elf, header.sh_link, symbol.st_name);
        GElf_Shdr home = {0};
        uint64_t reach_bytes = 1;

        if (GELF_ST_TYPE(symbol.st_info) == STT_FILE)
            unit = name && *name ? symbol_table_add_unit(table, text_base_name(name)) : 0;
        if (!is_function(&symbol) || !symbol.st_size)
            gelf_getshdr(elf_getscn(elf, symbol.st_shndx), &home);
        /* Among exported symbols alone, the next one says nothing about where this one ends. */
        if (type == SHT_SYMTAB && home.sh_size)
            reach_bytes = home.sh_addr + home.sh_size - symbol.st_value;
        if (is_function(&symbol) || is_variable(&symbol, &home) || is_label(&symbol, &home, name))
            add_symbol(table, &symbol, name, reach_bytes, unit);
    }
    return data != NULL;
}

/* libelf converts entries of either word size, even where there is no section. */
static Elf_Data *read_entries(Elf *elf, struct elf_range range, Elf_Type type)
{
    size_t entry_bytes = gelf_fsize(elf, type, 1, EV_CURRENT);

    if (!entry_bytes || range.size_bytes < entry_bytes)
        return NULL;
    return elf_getdata_rawchunk(elf, (int64_t)range.offset,
                                range.size_bytes - range.size_bytes % entry_bytes, type);
}

/* Reads the values of the first DT_NUM dynamic tags. */
static void read_dynamic(const struct elf_file *file, Elf *elf, uint64_t values[DT_NUM])
{
    for (size_t i = 0; i < file->segments.count; i++) {
        const GElf_Phdr *segment = &file->segments.items[i];
        struct elf_range range = {.offset = segment->p_offset, .size_bytes = segment->p_filesz};
        Elf_Data *data = segment->p_type == PT_DYNAMIC ? read_entries(elf, range, ELF_T_DYN) : NULL;
        GElf_Dyn entry;

        for (int j = 0; data && gelf_getdyn(data, j, &entry) && entry.d_tag; j++)
            if (entry.d_tag > 0 && entry.d_tag < DT_NUM)
                values[entry.d_tag] = entry.d_un.d_val;
    }
}

/* The dynamic segment gives no count of symbols. The table ends at the next one that it locates,
 * or sooner, at the first entry that is no symbol. */
static void add_from_segments(struct symbol_table *table, const struct elf_file *file, Elf *elf)
{
    uint64_t values[DT_NUM] = {0};

    read_dynamic(file, elf, values);

    struct elf_range symbol_range = elf_file_range_at(file, values[DT_SYMTAB]);
    struct elf_range name_range = elf_file_range_at(file, values[DT_STRTAB]);

    if (!values[DT_SYMTAB] || values[DT_STRTAB] <= values[DT_SYMTAB])
        return;
    symbol_range.size_bytes = MIN(symbol_range.size_bytes, values[DT_STRTAB] - values[DT_SYMTAB]);
    name_range.size_bytes = MIN(name_range.size_bytes, values[DT_STRSZ]);

    Elf_Data *data = read_entries(elf, symbol_range, ELF_T_SYM);
    AUTO_FREE char *names = elf_file_read(file, name_range);
    GElf_Sym symbol;

    for (int i = 0;
         data && names && gelf_getsym(data, i, &symbol) && symbol.st_name < name_range.size_bytes;
         i++) {
        names[name_range.size_bytes - 1] = '\0';
        if (is_function(&symbol) && elf_file_range_at(file, symbol.st_value).size_bytes)
            add_symbol(table, &symbol, names + symbol.st_name, 1, 0);
    }
}

static void add_go_functions(struct symbol_table *table, const struct elf_file *file)
{
    struct go_table functions;

    go_table_load(&functions, file);
    for (size_t i = 0; i < functions.function_count; i++) {
        struct go_function function = go_table_function(&functions, i);
        GElf_Sym symbol = {.st_info = GELF_ST_INFO(STB_LOCAL, STT_FUNC),
                           .st_value = function.start,
                           .st_size = function.end - function.start};

        if (function.start < function.end)
            add_symbol(table, &symbol, function.name, 1, 0);
    }
    go_table_free(&functions);
}

void elf_symbols_add(struct symbol_table *table, const struct elf_file *file)
{
    Elf *elf = elf_file_begin(file);

    if (elf && !add_section(table, elf, SHT_SYMTAB)) {
        add_go_functions(table, file);
        if (!add_section(table, elf, SHT_DYNSYM))
            add_from_segments(table, file, elf);
    }
    elf_end(elf);
}

/* Maps the address of each indirect function's resolver to its shortest name. */
static void map_resolvers(struct map *names, Elf *elf, GElf_Word type)
{
    GElf_Shdr header = {0};
    Elf_Data *data = elf_getdata(find_section(elf, NULL, type, &header), NULL);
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

struct stub_search {
    const struct elf_file *file;
    Elf *elf;
    plt_stub_vec stubs;
    struct map slots; /* from each slot that a stub jumps through to the stub's index, plus one */
    struct map resolvers;
};

/* A 32-bit relocation keeps its addend in the slot. */
static const char *indirect_name(struct stub_search *search, const GElf_Rela *relocation)
{
    const struct elf_file *file = search->file;
    uint64_t resolver = (uint64_t)relocation->r_addend;

    if (!search->resolvers.count) {
        map_put(&search->resolvers, 0, (uintptr_t) "");
        map_resolvers(&search->resolvers, search->elf, file->has_symtab ? SHT_SYMTAB : SHT_DYNSYM);
    }
    if (file->is_compat && !io_read_at(file->fd, &resolver, sizeof(Elf32_Addr),
                                       elf_file_range_at(file, relocation->r_offset).offset))
        return NULL;
    return map_get_pointer(&search->resolvers, resolver);
}

static const char *relocation_name(struct stub_search *search, const GElf_Shdr *header,
                                   const GElf_Rela *relocation)
{
    Elf_Scn *symbols = elf_getscn(search->elf, header->sh_link);
    GElf_Shdr symbols_header;
    GElf_Sym symbol;

    if (GELF_R_TYPE(relocation->r_info) ==
        (search->file->is_compat ? ARCH_COMPAT_RELOCATION_INDIRECT : ARCH_RELOCATION_INDIRECT))
        return indirect_name(search, relocation);
    if (!gelf_getshdr(symbols, &symbols_header) ||
        !gelf_getsym(elf_getdata(symbols, NULL), (int)GELF_R_SYM(relocation->r_info), &symbol))
        return NULL;
    return elf_strptr(search->elf, symbols_header.sh_link, symbol.st_name);
}

static bool read_relocation(Elf_Data *data, int index, GElf_Rela *relocation)
{
    GElf_Rel plain;

    if (data->d_type == ELF_T_RELA)
        return gelf_getrela(data, index, relocation);
    if (!gelf_getrel(data, index, &plain))
        return false;
    *relocation = (GElf_Rela){.r_offset = plain.r_offset, .r_info = plain.r_info};
    return true;
}

static void find_stubs(struct stub_search *search)
{
    const struct elf_file *file = search->file;
    uint64_t values[DT_NUM] = {0};

    read_dynamic(file, search->elf, values);
    for (size_t i = 0; i < file->plts.count; i++) {
        struct elf_range plt = file->plts.items[i];
        AUTO_FREE uint8_t *code = elf_file_read(file, plt);

        if (code)
            arch_find_plt_stubs(&(struct plt_section){code, plt.size_bytes, plt.address,
                                                      file->is_compat, values[DT_PLTGOT]},
                                &search->stubs);
    }
    for (size_t i = 0; i < search->stubs.count; i++)
        map_put(&search->slots, search->stubs.items[i].slot_address, i + 1);
}

static void add_stub(struct symbol_table *table, const struct elf_file *file, uint64_t address,
                     const char *target)
{
    AUTO_FREE char *name = memory_format("%s@plt", target);
    uint64_t size_bytes = ARCH_PLT_STUB_BYTES;

    for (size_t i = 0; i < file->plts.count; i++)
        if (address - file->plts.items[i].address < file->plts.items[i].size_bytes)
            size_bytes = MIN(size_bytes, file->plts.items[i].address +
                                             file->plts.items[i].size_bytes - address);
    symbol_table_add(table, (struct symbol){.address = address,
                                            .name = name,
                                            .size_bytes = (uint32_t)size_bytes,
                                            .has_size = true});
}

void elf_symbols_add_stubs(struct symbol_table *table, const struct elf_file *file)
{
    bool has_stubs = (file->is_native || file->is_compat) && file->plts.count;
    struct stub_search search = {.file = file, .elf = has_stubs ? elf_file_begin(file) : NULL};
    GElf_Word type = file->is_compat ? SHT_REL : SHT_RELA;
    GElf_Shdr header;
    GElf_Rela relocation;

    if (!search.elf)
        return;
    find_stubs(&search);
    for (Elf_Scn *section = NULL;
         search.stubs.count && (section = find_section(search.elf, section, type, &header));) {
        Elf_Data *data = elf_getdata(section, NULL);

        for (int i = 0; data && read_relocation(data, i, &relocation); i++) {
            uint64_t stub = map_get(&search.slots, relocation.r_offset);
            const char *name = stub ? relocation_name(&search, &header, &relocation) : NULL;

            if (name && *name && !symbol_table_is_full(table))
                add_stub(table, file, search.stubs.items[stub - 1].address, name);
        }
    }
    vec_free(&search.stubs);
    map_free(&search.slots);
    map_free(&search.resolvers);
    elf_end(search.elf);
}
