/* Weights that are mapped stay as they were loaded, whatever happens to their file. */
#include "model/model.h"
#include "tests/helpers/api.h"
#include "tests/helpers/command.h"
#include "tests/helpers/suite.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static const char source[] = "param w = zeros([3000, 1000])\n"
                             "step predict() { y = mean(w); return y }\n"
                             "step grow() { w := w + 1 }\n";
static const char path[] = "w.safetensors";

static lks_status predict(lks_model *model, double *y, lks_error *err) {
    lks_data *outputs = api_data();
    const lks_status status = lks_model_call(model, "predict", NULL, outputs, err);
    if (status == LKS_OK) *y = lks_tensor_number(lks_data_find(outputs, "y"), 0);
    lks_data_free(outputs);
    return status;
}

static void assert_mean(lks_model *model, double wanted) {
    double y = 0;
    ASSERT_OK(predict(model, &y, &err));
    ck_assert_double_eq(y, wanted);
}

static void save_ones(void) {
    lks_model *model = api_open_with(source, OPTIONS("threads=2"));
    ASSERT_OK(lks_model_call(model, "grow", NULL, NULL, &err));
    ASSERT_OK(lks_model_save(model, path, NULL, &err));
    lks_model_close(model);
}

static bool is_mapped(const lks_model *model) {
    return lks_store_find(&model->store, "w")->file != NULL;
}

/* Where the tests' folder has none, the weights are copied, and all the rest must hold too. */
static bool has_leases(void) {
    const int descriptor = open(path, O_RDONLY);
    ck_assert_int_ge(descriptor, 0);
    lks_mapped_file *file = lks_map_file(descriptor, (size_t)lseek(descriptor, 0, SEEK_END), path);
    lks_release_mapped_file(file);
    close(descriptor);
    if (!file) printf("this file system has no leases\n");
    return file != NULL;
}

static lks_model *load(void) {
    lks_model *model = api_open_with(source, OPTIONS("threads=2"));
    ASSERT_OK(lks_model_load(model, path, NULL, &err));
    assert_mean(model, 1);
    return model;
}

static void cut_short(void) {
    ck_assert_int_eq(truncate(path, 100), 0);
}

static void overwrite(void) {
    static const char zeros[1 << 20];
    const int descriptor = open(path, O_WRONLY);
    ck_assert(pwrite(descriptor, zeros, sizeof zeros, sizeof zeros) == sizeof zeros && close(descriptor) == 0);
}

static void touch(void) {
    ck_assert_int_eq(utimensat(AT_FDCWD, path, (const struct timespec[]){{1, 0}, {1, 0}}, 0), 0);
}

static void touch_and_overwrite(void) {
    touch();
    overwrite();
}

static void remove_it(void) {
    ck_assert_int_eq(remove(path), 0);
}

static void (*const changes[])(void) = {cut_short, overwrite, touch_and_overwrite, remove_it};

START_TEST(the_file_may_change) {
    save_ones();
    lks_model *model = load();
    ck_assert(is_mapped(model) == has_leases());
    changes[_i]();
    assert_mean(model, 1);
    ASSERT_OK(lks_model_call(model, "grow", NULL, NULL, &err));
    assert_mean(model, 2);
    lks_model_close(model);
}

START_TEST(it_may_be_cut_short_during_calls) {
    save_ones();
    lks_model *model = load();
    const pid_t child = fork();
    if (child == 0) _exit(truncate(path, 0));
    int status = -1;
    while (waitpid(child, &status, WNOHANG) == 0) assert_mean(model, 1);
    ck_assert_int_eq(status, 0);
    assert_mean(model, 1);
    lks_model_close(model);
}

START_TEST(training_and_saving_leave_other_readers_alone) {
    save_ones();
    lks_model *trained = load(), *other = load();
    ASSERT_OK(lks_model_save(trained, path, NULL, &err));
    ASSERT_OK(lks_model_call(trained, "grow", NULL, NULL, &err));
    ck_assert(!is_mapped(trained));
    assert_mean(trained, 2);
    ASSERT_OK(lks_model_save(trained, path, NULL, &err));
    assert_mean(other, 1);
    ASSERT_OK(lks_model_load(other, path, NULL, &err));
    assert_mean(other, 2);
    lks_model_close(trained);
    lks_model_close(other);
}

START_TEST(a_file_that_is_open_for_writing_is_copied) {
    save_ones();
    const int descriptor = open(path, O_WRONLY);
    lks_model *model = load();
    ck_assert(!is_mapped(model) && ftruncate(descriptor, 0) == 0 && close(descriptor) == 0);
    assert_mean(model, 1);
    lks_model_close(model);
}

/* The child takes a lease with its first call. If the file has changed by then, calls fail until a load. */
START_TEST(the_child_of_a_fork_never_crashes) {
    save_ones();
    ck_assert_int_eq(rename(path, "spare.safetensors"), 0);
    save_ones();
    lks_model *model = load();
    const bool too_late = _i && is_mapped(model);
    touch();
    const pid_t child = fork();
    if (child == 0) {
        double y = 0;
        if (!_i && predict(model, &y, NULL) != LKS_OK) _exit(2);
        if (truncate(path, 0) != 0) _exit(3);
        const lks_status status = predict(model, &y, NULL);
        if (too_late ? status != LKS_IO : status != LKS_OK || y != 1) _exit(4);
        if (rename("spare.safetensors", path) != 0 || lks_model_load(model, path, NULL, NULL) != LKS_OK) _exit(5);
        _exit(predict(model, &y, NULL) != LKS_OK || y != 1);
    }
    int status = -1;
    ck_assert(waitpid(child, &status, 0) == child);
    ck_assert_int_eq(status, 0);
    assert_mean(model, 1);
    lks_model_close(model);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("mapped_weights");
    TCase *all = tcase_create("all");
    tcase_add_checked_fixture(all, test_command_begin, test_command_end);
    tcase_add_loop_test(all, the_file_may_change, 0, LKS_COUNT(changes));
    tcase_add_test(all, it_may_be_cut_short_during_calls);
    tcase_add_test(all, training_and_saving_leave_other_readers_alone);
    tcase_add_test(all, a_file_that_is_open_for_writing_is_copied);
    tcase_add_loop_test(all, the_child_of_a_fork_never_crashes, 0, 2);
    suite_add_tcase(suite, all);
    return suite;
}
