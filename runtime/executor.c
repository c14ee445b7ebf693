/* Stands in for the executor until the CPU back end exists: every compilation is refused. */
#include "runtime/executor.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

static lks_status refuse(lks_error *err) {
    return lks_fail(err, LKS_UNAVAILABLE, "this build has no CPU back end; use the interpreter");
}
lks_status lks_executable_open(const lks_step *step, const lks_compile_options *options, lks_executable **out,
                               lks_error *err) {
    return refuse(err);
}
void lks_executable_close(lks_executable *executable) {}
lks_status lks_executable_call(lks_executable *executable, lks_team *team, const lks_call *call, lks_error *err) {
    return refuse(err);
}
lks_executable_info lks_executable_describe(const lks_executable *executable) {
    return (lks_executable_info){0};
}
lks_kernel_profile lks_executable_profile(const lks_executable *executable, int kernel) {
    return (lks_kernel_profile){0};
}
lks_status lks_list_code(const lks_step *step, const lks_compile_options *options, lks_listing listing, char **text,
                         lks_error *err) {
    return refuse(err);
}
lks_status lks_describe_generator(char *text, size_t size, lks_error *err) {
    return refuse(err);
}
