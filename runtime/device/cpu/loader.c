#include "runtime/device/cpu/loader.h"

#include "executable/thread.h"
#include "support/portable_math.h"

#include <elf.h>
#include <errno.h>
#include <math.h>
#include <string.h>
#include <sys/mman.h>

enum { MAX_SECTIONS = 32, STUB_BYTES = 16, LINE_BYTES = 64 };

#define LIBRARY_FUNCTION(name) {#name, (lks_entry_fn *)(name)},
#define PORTABLE_FUNCTION(name) LIBRARY_FUNCTION(lks_##name)
/* Besides our own calls: what LLVM falls back on without an instruction for it. */
#define FALLBACKS(X) \
    X(floor) X(floorf) X(ceil) X(ceilf) X(nearbyint) X(nearbyintf) X(fma) X(fmaf) X(memset) X(memcpy) X(memmove)
static const struct {
    const char *name;
    lks_entry_fn *function;
} library[] = {LKS_FUNCTIONS(LIBRARY_FUNCTION) LKS_PORTABLE_FUNCTIONS(PORTABLE_FUNCTION) FALLBACKS(LIBRARY_FUNCTION)};

/* The library may be out of a call's reach, so calls go through a row of stubs at the start of the memory. */
enum { STUBS_BYTES = LKS_COUNT(library) * STUB_BYTES };

typedef struct {
    const char *bytes;
    const Elf64_Shdr *sections;
    int section_count;
    size_t places[MAX_SECTIONS];
} object;

#if defined(__x86_64__)
static const unsigned char jump_to_next_word[8] = {0xFF, 0x25, 2, 0, 0, 0, 0xCC, 0xCC};

static bool relocate(uint32_t type, char *at, const char *target) {
    const int32_t distance = (int32_t)(target - at);
    memcpy(at, &distance, sizeof distance);
    return type == R_X86_64_PC32 || type == R_X86_64_PLT32;
}
#else
static const uint32_t jump_to_next_word[2] = {0x58000050, 0xD61F0200}; /* ldr x16, .+8; br x16 */

static bool relocate(uint32_t type, char *at, const char *target) {
    const uint32_t low = (uint32_t)((uintptr_t)target & 0xFFF);
    const uint32_t pages = (uint32_t)(((uintptr_t)target >> 12) - ((uintptr_t)at >> 12));
    uint32_t word = 0;
    memcpy(&word, at, sizeof word);
    switch (type) {
    case R_AARCH64_CALL26:
    case R_AARCH64_JUMP26: word |= (uint32_t)((target - at) / 4) & 0x3FFFFFF; break;
    case R_AARCH64_ADR_PREL_PG_HI21: word |= (pages & 3) << 29 | (pages >> 2 & 0x7FFFF) << 5; break;
    case R_AARCH64_ADD_ABS_LO12_NC:
    case R_AARCH64_LDST8_ABS_LO12_NC: word |= low << 10; break;
    case R_AARCH64_LDST16_ABS_LO12_NC: word |= low >> 1 << 10; break;
    case R_AARCH64_LDST32_ABS_LO12_NC: word |= low >> 2 << 10; break;
    case R_AARCH64_LDST64_ABS_LO12_NC: word |= low >> 3 << 10; break;
    case R_AARCH64_LDST128_ABS_LO12_NC: word |= low >> 4 << 10; break;
    default: return false;
    }
    memcpy(at, &word, sizeof word);
    return true;
}
#endif

/* Gives its sections places from `*end` on. The bytes came from the generator, or matched a checksum. */
static lks_status lay_out(const lks_code_object *code, size_t *end, object *o, lks_error *err) {
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)code->bytes;
    if (code->size < sizeof *header || memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 || header->e_shnum > MAX_SECTIONS)
        return lks_fail(err, LKS_INTERNAL, "a bug in Lockstep: compiled code is not a plain ELF object");
    *o = (object){.bytes = code->bytes,
                  .sections = (const Elf64_Shdr *)((const char *)code->bytes + header->e_shoff),
                  .section_count = header->e_shnum};
    for (int i = 0; i < o->section_count; i++) {
        const Elf64_Shdr *section = &o->sections[i];
        if (!(section->sh_flags & SHF_ALLOC)) continue;
        const size_t alignment = section->sh_addralign > LINE_BYTES ? section->sh_addralign : LINE_BYTES;
        o->places[i] = (*end + alignment - 1) / alignment * alignment;
        *end = o->places[i] + section->sh_size;
    }
    return LKS_OK;
}

static const char *name_of(const object *o, const Elf64_Shdr *table, const Elf64_Sym *symbol) {
    return o->bytes + o->sections[table->sh_link].sh_offset + symbol->st_name;
}

static char *address_of(const object *o, char *memory, const Elf64_Shdr *table, const Elf64_Sym *symbol) {
    if (symbol->st_shndx != SHN_UNDEF && symbol->st_shndx < o->section_count)
        return memory + o->places[symbol->st_shndx] + symbol->st_value;
    for (int i = 0; i < LKS_COUNT(library); i++)
        if (strcmp(library[i].name, name_of(o, table, symbol)) == 0) return memory + (size_t)i * STUB_BYTES;
    return NULL;
}

static lks_status apply_relocations(const object *o, char *memory, const Elf64_Shdr *section, lks_error *err) {
    const Elf64_Shdr *table = &o->sections[section->sh_link];
    const Elf64_Rela *relocations = (const Elf64_Rela *)(o->bytes + section->sh_offset);
    for (size_t i = 0; i < section->sh_size / sizeof *relocations; i++) {
        const Elf64_Sym *symbol = (const Elf64_Sym *)(o->bytes + table->sh_offset) + ELF64_R_SYM(relocations[i].r_info);
        const uint32_t type = ELF64_R_TYPE(relocations[i].r_info);
        const char *target = address_of(o, memory, table, symbol);
        if (!target || !relocate(type, memory + o->places[section->sh_info] + relocations[i].r_offset,
                                 target + relocations[i].r_addend))
            return lks_fail(err, LKS_INTERNAL, "a bug in Lockstep: can't link '%s' by relocation %u",
                            name_of(o, table, symbol), type);
    }
    return LKS_OK;
}

static lks_status link_object(const object *o, char *memory, lks_entry_fn **entry, lks_error *err) {
    for (int i = 0; i < o->section_count; i++)
        if (o->places[i] && o->sections[i].sh_type != SHT_NOBITS)
            memcpy(memory + o->places[i], o->bytes + o->sections[i].sh_offset, o->sections[i].sh_size);
    for (const Elf64_Shdr *section = o->sections; section < o->sections + o->section_count; section++) {
        if (section->sh_type == SHT_RELA && o->places[section->sh_info])
            LKS_TRY(apply_relocations(o, memory, section, err));
        const Elf64_Sym *symbols = (const Elf64_Sym *)(o->bytes + section->sh_offset);
        for (size_t i = 0; section->sh_type == SHT_SYMTAB && i < section->sh_size / sizeof *symbols; i++) {
            if (strcmp(name_of(o, section, &symbols[i]), LKS_ENTRY_SYMBOL) != 0) continue;
            const char *address = address_of(o, memory, section, &symbols[i]);
            memcpy((void *)entry, (const void *)&address, sizeof address);
        }
    }
    return LKS_OK;
}

lks_status lks_load_objects(const lks_code_object *const *objects, int count, lks_loaded_code *code,
                            lks_entry_fn **entries, lks_error *err) {
    object o;
    size_t size = STUBS_BYTES, end = STUBS_BYTES;
    for (int i = 0; i < count; i++) LKS_TRY(lay_out(objects[i], &size, &o, err));
    char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) return lks_fail(err, LKS_NO_MEMORY, "out of memory for compiled code");
    *code = (lks_loaded_code){.memory = memory, .size = size};
    for (int i = 0; i < LKS_COUNT(library); i++) {
        char *stub = memory + (size_t)i * STUB_BYTES;
        memcpy(stub, jump_to_next_word, sizeof jump_to_next_word);
        memcpy(stub + sizeof jump_to_next_word, (const void *)&library[i].function, sizeof library[i].function);
    }
    for (int i = 0; i < count; i++) {
        LKS_TRY(lay_out(objects[i], &end, &o, err));
        LKS_TRY(link_object(&o, memory, &entries[i], err));
    }
    if (mprotect(memory, size, PROT_READ | PROT_EXEC) != 0)
        return lks_fail(err, LKS_UNAVAILABLE, "the system refuses to run generated code: %s; use the interpreter",
                        strerror(errno));
    __builtin___clear_cache(memory, memory + size);
    return LKS_OK;
}

void lks_unload_code(lks_loaded_code *code) {
    if (code->memory) munmap(code->memory, code->size);
    *code = (lks_loaded_code){0};
}
