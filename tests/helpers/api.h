/* Short forms of lockstep.h's calls. Each fails the test, with the error's message, if it can't do its job. */
#ifndef TESTS_HELPERS_API_H
#define TESTS_HELPERS_API_H

#include <lockstep.h>

#include <check.h>
#include <string.h>

#define OPTIONS(...) ((const char *const[]){__VA_ARGS__, NULL})
#define NUMBERS(...) (const double[]){__VA_ARGS__}, (int)(sizeof((const double[]){__VA_ARGS__}) / sizeof(double))

/* `call` passes `&err`. */
#define ASSERT_OK(call)                                      \
    do {                                                     \
        lks_error err = {0};                                 \
        const lks_status status_ = (call);                   \
        ck_assert_msg(status_ == LKS_OK, "%s", err.message); \
    } while (0)
#define ASSERT_FAILS(call, wanted, words)                                                                             \
    do {                                                                                                              \
        lks_error err = {0};                                                                                          \
        const lks_status status_ = (call);                                                                            \
        ck_assert_msg(status_ == (wanted) && err.status == (wanted) && strstr(err.message, (words)), "status %d: %s", \
                      status_, err.message);                                                                          \
    } while (0)

/* The ways to open a model, for a loop test: the interpreter on one replica, then compiled code on two. */
enum { API_WAYS = 2 };
lks_model *api_open(const char *text, int way);
lks_model *api_open_with(const char *text, const char *const *options);

lks_data *api_data(void);
/* The list ends with a tensor without a name. */
lks_data *api_data_of(const lks_tensor *tensors);
#define API_DATA(...) api_data_of((const lks_tensor[]){__VA_ARGS__, {0}})

/* Every element, within 1e-5 of its size. */
void api_assert_numbers(const lks_data *data, const char *name, const double *wanted, int count);
void api_assert_variable(lks_model *model, const char *name, const double *wanted, int count);

#endif
