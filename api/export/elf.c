/* The file is mapped as it lies: the headers, the tables, the function and the data, and then, a page further on and
 * writable, the dynamic section. The loader reads only the segments, and a linker only the sections. */
#include "api/export/elf.h"

#include <elf.h>
#include <string.h>

enum { PAGE_BYTES = 64 << 10, ALIGNMENT = 16 }; /* the largest page of any target */
enum { HASH = 1, SYMBOLS, STRINGS, CODE, DATA, DYNAMIC, NAMES, SECTION_COUNT };
enum { SEGMENT_COUNT = 4 };

/* Each gives the address that is ALIGNMENT bytes after its own. */
static const uint8_t x86_function[ALIGNMENT] = {0x48, 0x8D, 0x05, ALIGNMENT - 7, 0, 0, 0, 0xC3}; /* lea rax; ret */
static const uint32_t arm_function[ALIGNMENT / 4] = {0x10000000 | ALIGNMENT << 3, 0xD65F03C0};   /* adr x0; ret */

static const struct {
    const char *name;
    Elf64_Shdr header;
} forms[SECTION_COUNT] = {
    {"", {0}},
    [HASH] = {".hash", {.sh_type = SHT_HASH, .sh_flags = SHF_ALLOC, .sh_link = SYMBOLS, .sh_entsize = 4}},
    [SYMBOLS] = {".dynsym",
                 {.sh_type = SHT_DYNSYM,
                  .sh_flags = SHF_ALLOC,
                  .sh_link = STRINGS,
                  .sh_info = 1,
                  .sh_entsize = sizeof(Elf64_Sym)}},
    [STRINGS] = {".dynstr", {.sh_type = SHT_STRTAB, .sh_flags = SHF_ALLOC}},
    [CODE] = {".text", {.sh_type = SHT_PROGBITS, .sh_flags = SHF_ALLOC | SHF_EXECINSTR}},
    [DATA] = {".rodata", {.sh_type = SHT_PROGBITS, .sh_flags = SHF_ALLOC}},
    [DYNAMIC] = {".dynamic",
                 {.sh_type = SHT_DYNAMIC,
                  .sh_flags = SHF_ALLOC | SHF_WRITE,
                  .sh_link = STRINGS,
                  .sh_entsize = sizeof(Elf64_Dyn)}},
    [NAMES] = {".shstrtab", {.sh_type = SHT_STRTAB}},
};

typedef struct {
    lks_text *out;
    Elf64_Shdr sections[SECTION_COUNT];
} writer;

static size_t align(lks_text *out) {
    while (out->length % ALIGNMENT) lks_append_bytes(out, "", 1);
    return out->length;
}

static Elf64_Word add_string(lks_text *table, const char *string) {
    const size_t offset = table->length;
    lks_append_bytes(table, string, strlen(string) + 1);
    return (Elf64_Word)offset;
}

static void add_section(writer *w, int number, const void *bytes, size_t size) {
    Elf64_Shdr *section = &w->sections[number];
    section->sh_offset = align(w->out);
    section->sh_size = size;
    section->sh_addralign = ALIGNMENT;
    if (section->sh_flags & SHF_ALLOC)
        section->sh_addr = section->sh_offset + (section->sh_flags & SHF_WRITE ? PAGE_BYTES : 0);
    lks_append_bytes(w->out, bytes, size);
}

static void add_sections(writer *w, const void *code, const char *soname, const char *function, const lks_text *data) {
    lks_text names = {.arena = w->out->arena}, strings = names;
    for (int i = 0; i < SECTION_COUNT; i++) {
        w->sections[i] = forms[i].header;
        w->sections[i].sh_name = add_string(&names, forms[i].name);
    }
    add_string(&strings, "");
    const Elf64_Word soname_at = add_string(&strings, soname);
    Elf64_Sym symbols[2] = {[1] = {.st_name = add_string(&strings, function),
                                   .st_info = ELF64_ST_INFO(STB_GLOBAL, STT_FUNC),
                                   .st_shndx = CODE,
                                   .st_size = ALIGNMENT}};
    static const Elf64_Word one_bucket[] = {1, LKS_COUNT(symbols), 1, STN_UNDEF, STN_UNDEF};
    add_section(w, HASH, one_bucket, sizeof one_bucket);
    add_section(w, SYMBOLS, symbols, sizeof symbols);
    add_section(w, STRINGS, strings.chars, strings.length);
    add_section(w, CODE, code, ALIGNMENT);
    symbols[1].st_value = w->sections[CODE].sh_addr;
    memcpy(w->out->chars + w->sections[SYMBOLS].sh_offset, symbols, sizeof symbols);
    add_section(w, DATA, data->chars, data->length);
    const Elf64_Dyn dynamic[] = {{DT_SONAME, {soname_at}},
                                 {DT_HASH, {w->sections[HASH].sh_addr}},
                                 {DT_SYMTAB, {w->sections[SYMBOLS].sh_addr}},
                                 {DT_SYMENT, {sizeof(Elf64_Sym)}},
                                 {DT_STRTAB, {w->sections[STRINGS].sh_addr}},
                                 {DT_STRSZ, {strings.length}},
                                 {DT_NULL, {0}}};
    add_section(w, DYNAMIC, dynamic, sizeof dynamic);
    add_section(w, NAMES, names.chars, names.length);
}

static Elf64_Phdr segment_of(const Elf64_Shdr *section, Elf64_Word type, Elf64_Xword alignment) {
    return (Elf64_Phdr){type,
                        PF_R | PF_W,
                        section->sh_offset,
                        section->sh_addr,
                        section->sh_addr,
                        section->sh_size,
                        section->sh_size,
                        alignment};
}

void lks_write_library(lks_text *out, const lks_cpu *target, const char *soname, const char *function,
                       const lks_text *data) {
    const bool x86 = !lks_is_aarch64(target);
    writer w = {.out = out};
    struct {
        Elf64_Ehdr file;
        Elf64_Phdr segments[SEGMENT_COUNT];
    } head = {0};
    lks_append_bytes(out, &head, sizeof head);
    add_sections(&w, x86 ? (const void *)x86_function : arm_function, soname, function, data);
    head.file = (Elf64_Ehdr){.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                             .e_type = ET_DYN,
                             .e_machine = x86 ? EM_X86_64 : EM_AARCH64,
                             .e_version = EV_CURRENT,
                             .e_phoff = sizeof head.file,
                             .e_shoff = align(out),
                             .e_ehsize = sizeof head.file,
                             .e_phentsize = sizeof(Elf64_Phdr),
                             .e_phnum = SEGMENT_COUNT,
                             .e_shentsize = sizeof(Elf64_Shdr),
                             .e_shnum = SECTION_COUNT,
                             .e_shstrndx = NAMES};
    const size_t constant = w.sections[DATA].sh_offset + data->length;
    head.segments[0] = (Elf64_Phdr){PT_LOAD, PF_R | PF_X, 0, 0, 0, constant, constant, PAGE_BYTES};
    head.segments[1] = segment_of(&w.sections[DYNAMIC], PT_LOAD, PAGE_BYTES);
    head.segments[2] = segment_of(&w.sections[DYNAMIC], PT_DYNAMIC, ALIGNMENT);
    head.segments[3] = (Elf64_Phdr){.p_type = PT_GNU_STACK, .p_flags = PF_R | PF_W};
    memcpy(out->chars, &head, sizeof head);
    lks_append_bytes(out, w.sections, sizeof w.sections);
}
