#include "runtime/execution/prologue.h"

#include "support/host_buffer.h"

#include <stdlib.h>
#include <string.h>

struct lks_prologue {
    lks_device_group *group;
    lks_loaded *loaded;
    lks_host_buffer kept;
    uint64_t version;  /* of the variables that those values are from, or 0 */
    void *variables[]; /* the call's, and then the kept values */
};

static int64_t room_for(const lks_executable *executable, int value) {
    return lks_divide_up(executable->kept_bytes.items[value], LKS_LINE_BYTES) * LKS_LINE_BYTES;
}

int64_t lks_kept_bytes(const lks_executable *executable) {
    int64_t bytes = 0;
    for (int i = 0; i < executable->kept_bytes.count; i++) bytes += room_for(executable, i);
    return bytes;
}

lks_status lks_prologue_open(lks_device_group *group, const lks_executable *executable,
                             const lks_device_program *program, lks_prologue **out, lks_error *err) {
    const int first = executable->variable_count, count = executable->kept_bytes.count;
    lks_prologue *prologue = *out = calloc(1, sizeof *prologue + (size_t)(first + count) * sizeof(void *));
    if (!prologue) return lks_fail(err, LKS_NO_MEMORY, "out of memory");
    prologue->group = group;
    return group->kind->load(group, executable, &executable->prologues.items[program - executable->programs.items],
                             &prologue->loaded, err);
}

void lks_prologue_close(lks_prologue *prologue) {
    if (!prologue) return;
    if (prologue->loaded) prologue->group->kind->unload(prologue->group, prologue->loaded);
    lks_host_buffer_release(&prologue->kept);
    free(prologue);
}

int64_t lks_prologue_trim(lks_prologue *prologue, int64_t most) {
    if (!prologue) return 0;
    if ((int64_t)prologue->kept.size > most) {
        lks_host_buffer_release(&prologue->kept);
        prologue->version = 0;
    }
    return (int64_t)prologue->kept.size;
}

static lks_status make_room(lks_prologue *prologue, lks_error *err) {
    const lks_executable *executable = prologue->loaded->executable;
    LKS_TRY(lks_host_buffer_reserve(&prologue->kept, lks_kept_bytes(executable), 1, err));
    char *next = prologue->kept.bytes;
    for (int i = 0; i < executable->kept_bytes.count; next += room_for(executable, i++))
        prologue->variables[executable->variable_count + i] = next;
    return LKS_OK;
}

lks_status lks_prologue_supply(lks_prologue *prologue, lks_call *call, lks_error *err) {
    memcpy((void *)prologue->variables, (const void *)call->variables,
           (size_t)prologue->loaded->executable->variable_count * sizeof(void *));
    call->variables = prologue->variables;
    if (call->frozen_version != 0 && call->frozen_version == prologue->version) return LKS_OK;
    prologue->version = 0;
    LKS_TRY(make_room(prologue, err));
    LKS_TRY(prologue->group->kind->call(prologue->group, prologue->loaded, call, &(lks_failure){0}, err));
    prologue->version = call->frozen_version;
    return LKS_OK;
}
