/* Fits a line to four points, as C or C++: cc train.c $(pkg-config --cflags --libs lockstep) && ./a.out line.mir */
#include <lockstep.h>

#include <stdio.h>

int main(int argc, char **argv) {
    static const float xs[] = {0, 1, 2, 3}, ys[] = {1, 3, 5, 7};
    const lks_tensor x = {"x", LKS_F32, 2, {4, 1}, xs, NULL, NULL, NULL};
    const lks_tensor y = {"y", LKS_F32, 2, {4, 1}, ys, NULL, NULL, NULL};
    const char *devices[] = {"replicas=2", NULL}, *training[] = {"epochs=200", NULL};
    lks_model *model = NULL;
    lks_data *rows = NULL;
    const lks_data *variables = NULL;
    lks_error err;
    const int failed = lks_model_open(argc > 1 ? argv[1] : "line.mir", devices, &model, &err) ||
                       lks_data_new(&rows, &err) || lks_data_put(rows, &x, &err) || lks_data_put(rows, &y, &err) ||
                       lks_model_train(model, rows, NULL, training, NULL, &err) ||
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
