#include "tests/helpers/api.h"

#include <math.h>

lks_model *api_open_with(const char *text, const char *const *options) {
    lks_model *model = NULL;
    ASSERT_OK(lks_model_open_text(text, NULL, options, &model, &err));
    return model;
}

lks_model *api_open(const char *text, int way) {
    return api_open_with(text, OPTIONS(way == 0 ? "mode=interpreted" : "replicas=2"));
}

lks_data *api_data(void) {
    lks_data *data = NULL;
    ASSERT_OK(lks_data_new(&data, &err));
    return data;
}

lks_data *api_data_of(const lks_tensor *tensors) {
    lks_data *data = api_data();
    for (; tensors->name; tensors++) ASSERT_OK(lks_data_put(data, tensors, &err));
    return data;
}

void api_assert_numbers(const lks_data *data, const char *name, const double *wanted, int count) {
    const lks_tensor *tensor = lks_data_find(data, name);
    ck_assert_msg(tensor, "there is no '%s'", name);
    int64_t elements = 1;
    for (int axis = 0; axis < tensor->rank; axis++) elements *= tensor->shape[axis];
    ck_assert_int_eq(elements, count);
    for (int at = 0; at < count; at++) {
        const double got = lks_tensor_number(tensor, at);
        ck_assert_msg(fabs(got - wanted[at]) <= 1e-5 * fabs(wanted[at]), "%s[%d] is %g, not %g", name, at, got,
                      wanted[at]);
    }
}

void api_assert_variable(lks_model *model, const char *name, const double *wanted, int count) {
    const lks_data *variables = NULL;
    ASSERT_OK(lks_model_get(model, &variables, &err));
    api_assert_numbers(variables, name, wanted, count);
}
