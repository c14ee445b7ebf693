/* How this thread rounds, and whether it flushes subnormals. A host may have changed either. */
#ifndef LKS_SUPPORT_FLOAT_MODE_H
#define LKS_SUPPORT_FLOAT_MODE_H

#include <stdint.h>

/* Both modes also mask every exception, and round to nearest. No load or store moves across a change of mode. */
#if defined(__x86_64__)
enum { LKS_KEEP_SUBNORMALS = 0x1F80, LKS_FLUSH_SUBNORMALS = 0x9FC0, LKS_RAISED_EXCEPTIONS = 0x3F };
static inline uint32_t lks_float_mode(void) {
    uint32_t mode = 0;
    __asm__ volatile("stmxcsr %0" : "=m"(mode));
    return mode;
}
static inline void lks_set_float_mode(uint32_t mode) {
    __asm__ volatile("ldmxcsr %0" : : "m"(mode) : "memory");
}
#elif defined(__aarch64__)
enum { LKS_KEEP_SUBNORMALS = 0, LKS_FLUSH_SUBNORMALS = 1 << 24, LKS_RAISED_EXCEPTIONS = 0 };
static inline uint32_t lks_float_mode(void) {
    uint64_t mode = 0;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return (uint32_t)mode;
}
static inline void lks_set_float_mode(uint32_t mode) {
    __asm__ volatile("msr fpcr, %0" : : "r"((uint64_t)mode) : "memory");
}
#else
#error "Lockstep runs on x86-64 and AArch64"
#endif

/* For a little arithmetic on the caller's thread. Setting the mode is slow, and few hosts need it. */
static inline uint32_t lks_enter_ieee_mode(void) {
    const uint32_t before = lks_float_mode();
    if ((before & ~(uint32_t)LKS_RAISED_EXCEPTIONS) != LKS_KEEP_SUBNORMALS) lks_set_float_mode(LKS_KEEP_SUBNORMALS);
    return before;
}

static inline void lks_leave_ieee_mode(uint32_t before) {
    if ((before & ~(uint32_t)LKS_RAISED_EXCEPTIONS) != LKS_KEEP_SUBNORMALS) lks_set_float_mode(before);
}

#endif
