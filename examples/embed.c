/* Fits a line to four points through the C API. */
#include <lockstep.h>

#include <stdio.h>

static const char program[] = "import nn\n"
                              "import optim\n"
                              "step train(x: f32[batch, 1], y: f32[batch, 1]) {\n"
                              "  loss = mean((nn.dense(x, 1) - y) ** 2)\n"
                              "  optim.sgd(grads(loss), 0.1)\n"
                              "  return loss\n"
                              "}\n";

int main(void) {
    const float x[] = {0, 1, 2, 3}, y[] = {1, 3, 5, 7};
    lks_model *model = NULL;
    lks_data *rows = NULL;
    const lks_data *variables = NULL;
    lks_error err;
    const int failed = lks_model_open_text(program, NULL, (const char *[]){"replicas=2", NULL}, &model, &err) ||
                       lks_data_new(&rows, &err) ||
                       lks_data_put(rows, &(lks_tensor){"x", LKS_F32, 2, {4, 1}, .values = x}, &err) ||
                       lks_data_put(rows, &(lks_tensor){"y", LKS_F32, 2, {4, 1}, .values = y}, &err) ||
                       lks_model_train(model, rows, NULL, (const char *[]){"epochs=200", NULL}, NULL, &err) ||
                       lks_model_get(model, &variables, &err);
    if (failed)
        fprintf(stderr, "%s\n", err.message);
    else
        printf("y = %.2f x + %.2f\n", lks_tensor_number(lks_data_find(variables, "dense.w"), 0),
               lks_tensor_number(lks_data_find(variables, "dense.b"), 0));
    lks_data_free(rows);
    lks_model_close(model);
    return failed;
}
