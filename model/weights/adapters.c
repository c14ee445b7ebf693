#include "model/weights/adapters.h"

#include "support/float_mode.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *const suffixes[LKS_LORA_PARTS] = {".lora_A", ".lora_B", ".lora_alpha", ".lora_transposed"};

lks_part_name lks_name_of_part(const char *param, lks_adapter_part part) {
    lks_part_name name;
    snprintf(name.text, sizeof name.text, "%.*s%s", LKS_MAX_STRING_BYTES, param, suffixes[part]);
    return name;
}

lks_part_name lks_param_of_part(const char *name) {
    lks_part_name param = {""};
    const char *dot = strrchr(name, '.');
    for (int part = 0; dot && part < LKS_LORA_PARTS; part++)
        if (strcmp(dot, suffixes[part]) == 0) snprintf(param.text, sizeof param.text, "%.*s", (int)(dot - name), name);
    return param;
}

lks_status lks_find_adapter(const lks_data *tensors, const char *param, lks_adapter *adapter, lks_error *err) {
    *adapter = (lks_adapter){0};
    if (!lks_data_item(tensors, lks_name_of_part(param, LKS_LORA_TRANSPOSED).text)) return LKS_OK;
    const lks_array *parts[LKS_LORA_PARTS];
    for (lks_adapter_part part = 0; part < LKS_LORA_PARTS; part++) {
        const lks_part_name name = lks_name_of_part(param, part);
        const lks_item *item = lks_data_item(tensors, name.text);
        const int rank = part <= LKS_LORA_B ? 2 : 0;
        if (!item || item->array.rank != rank || !lks_arrays_alike(&item->array, &item->array))
            return lks_fail(err, LKS_INVALID, "the adapter of '%s' needs the %s '%s'", param,
                            rank ? "matrix" : "scalar", name.text);
        parts[part] = &item->array;
    }
    const lks_array *a = parts[LKS_LORA_A], *b = parts[LKS_LORA_B];
    if (a->shape[0] != b->shape[1] || a->shape[0] == 0)
        return lks_fail(err, LKS_INVALID, "the adapter of '%s' is %s and %s, not [rank, in] and [out, rank]", param,
                        lks_array_describe(a).text, lks_array_describe(b).text);
    double alpha = 0, transposed = 0;
    LKS_TRY(lks_array_read(parts[LKS_LORA_ALPHA], 0, 1, LKS_F64, &alpha, err));
    LKS_TRY(lks_array_read(parts[LKS_LORA_TRANSPOSED], 0, 1, LKS_F64, &transposed, err));
    *adapter = (lks_adapter){a, b, alpha, transposed != 0};
    return LKS_OK;
}

/* `room` holds a, b and a row of the base. */
static lks_status merge_rows(const lks_adapter *adapter, const lks_array *base, double *room, lks_dtype dtype,
                             char *out, lks_error *err) {
    const int64_t rank = adapter->a->shape[0], inputs = adapter->a->shape[1], columns = base->shape[1];
    double *a = room, *b = a + lks_array_count(adapter->a), *row = b + lks_array_count(adapter->b);
    LKS_TRY(lks_array_read(adapter->a, 0, lks_array_count(adapter->a), LKS_F64, a, err));
    LKS_TRY(lks_array_read(adapter->b, 0, lks_array_count(adapter->b), LKS_F64, b, err));
    for (int64_t i = 0; i < base->shape[0]; i++, out += (size_t)columns * lks_dtype_bytes(dtype)) {
        LKS_TRY(lks_array_read(base, i * columns, columns, LKS_F64, row, err));
        const uint32_t mode = lks_enter_ieee_mode();
        for (int64_t r = 0; r < rank; r++) {
            const double left =
                adapter->alpha / (double)rank * (adapter->transposed ? a[r * inputs + i] : b[i * rank + r]);
            for (int64_t k = 0; k < columns; k++)
                row[k] += left * (adapter->transposed ? b[k * rank + r] : a[r * inputs + k]);
        }
        lks_leave_ieee_mode(mode);
        lks_convert(dtype, out, LKS_F64, row, (size_t)columns);
    }
    return LKS_OK;
}

lks_status lks_merge_adapter_as(const lks_adapter *adapter, const lks_array *base, lks_dtype dtype, lks_data *merged,
                                lks_error *err) {
    lks_array form = {.name = base->name, .dtype = dtype, .rank = 2};
    form.shape[adapter->transposed] = adapter->b->shape[0];
    form.shape[!adapter->transposed] = adapter->a->shape[1];
    if (!lks_arrays_alike(base, &form) || !lks_is_float(dtype))
        return lks_fail(err, LKS_INVALID, "'%s' is %s, which its adapter of %s and %s does not fit", base->name,
                        lks_array_describe(base).text, lks_array_describe(adapter->a).text,
                        lks_array_describe(adapter->b).text);
    void *out = NULL;
    LKS_TRY(lks_data_reserve(merged, &form, &out, err));
    const int64_t count = lks_array_count(adapter->a) + lks_array_count(adapter->b) + form.shape[1];
    double *room = calloc((size_t)count + 1, sizeof *room);
    const lks_status status = room ? merge_rows(adapter, base, room, dtype, out, err) : lks_no_memory(err);
    free(room);
    return status;
}
