/* Bundles, as the command writes and runs them. install.sh links one into a program. */
#include "executable/cpu.h"
#include "tests/helpers/command.h"
#include "tests/helpers/datasets.h"
#include "tests/helpers/suite.h"

#include "support/file.h"

#include <lockstep.h>

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#if defined(__x86_64__)
#define OWN_CPU "sse2"
#else
#define OWN_CPU "neon"
#endif

#define CALLS "--random-inputs --repeat 3 --json"

static void begin(void) {
    test_command_begin();
    TEST_DATA_SAVE("m.mir", "import nn\n"
                            "import optim\n"
                            "const UNITS = 3\n"
                            "step train(x: f32[batch, D]) {\n"
                            "  loss = mean(nn.batch_norm(nn.dense(x, UNITS), true) ** 4)\n"
                            "  optim.sgd(grads(loss), 0.1)\n"
                            "  return loss\n"
                            "}\n"
                            "step power(x: f32, n: i32) {\n"
                            "  y = 1.0\n"
                            "  for i in 0..n {\n"
                            "    y = y * x\n"
                            "  }\n"
                            "  slope = grad(y, x)\n"
                            "  return slope\n"
                            "}\n");
}

static const char *const ways[] = {"--replicas 1 --threads 1", "--replicas 3 --threads 6 -D UNITS=40 --seed 5",
                                   "--replicas 2 --threads 2 --precision mixed_bf16 --no-fuse"};

START_TEST(it_trains_to_the_same_bits_as_its_source) {
    test_command_text("export m.mir -o b --step train --dim D=5 --batch 7 --cpu " OWN_CPU " %s", ways[_i]);
    const char *wanted = test_command_text(
        "run m.mir " CALLS " --save a.safetensors --dim D=5 --batch 7 --cpu " OWN_CPU " %s", ways[_i]);
    unlink("m.mir");
    setenv("LOCKSTEP_CACHE", "cache", 1);
    ck_assert_str_eq(test_command_text("run b/libm.so " CALLS " --weights b/m.safetensors --save b.safetensors"),
                     wanted);
    test_assert_same_files("a.safetensors", "b.safetensors");
    ck_assert(access("cache", F_OK) != 0);
}
END_TEST

START_TEST(it_carries_the_weights_that_it_is_given) {
    test_command_text("run m.mir " CALLS " --interpret --dim D=5 --save trained.safetensors");
    test_command_text("export m.mir -o . --step power --dim D=5 --weights trained.safetensors");
    test_assert_same_files("trained.safetensors", "m.safetensors");
    const char *header = test_file_text("m.h");
    test_assert_holds(header, "step power(x: f32, n: i32) returns slope");
    test_assert_holds(header, "#define M_DIM_D 5");
}
END_TEST

START_TEST(it_holds_its_imports_and_vocabularies) {
    ck_assert(mkdir("model", S_IRWXU) == 0 && mkdir("lib", S_IRWXU) == 0);
    TEST_DATA_SAVE("model/words.txt", "a\nb\n");
    TEST_DATA_SAVE("model/rooted.txt", "x\ny\nz\nb\n");
    TEST_DATA_SAVE("lib/words.txt", "c\nd\nb\n");
    TEST_DATA_SAVE("lib/far.mir", "fn ids(s) {\n  return lookup(s, \"words.txt\")\n}\n");
    TEST_DATA_SAVE("model/nn.mir", "import far\nfn tens(s) {\n  return 10 * far.ids(s)\n}\n");
    TEST_DATA_SAVE("model/2-texts.mir",
                   "import nn\nimport far\nstep find(s: str[batch]) {\n"
                   "  id = lookup(s, \"words.txt\") + nn.tens(s) + 100 * lookup(s, \"model/rooted.txt\")\n"
                   "  return id\n}\n");
    test_command_text("export model/2-texts.mir -I lib -o b");
    ck_assert(rename("model", "gone") == 0 && rename("lib", "gone/lib") == 0);
    TEST_DATA_SAVE("nn.mir", "not this one");
    TEST_DATA_SAVE("words.txt", "nor\nthis\n");
    const json_t *outputs = test_command_json("run b/libmodel_2_texts.so --input s=[\"b\"] --json");
    ck_assert_int_eq(json_integer_value(json_array_get(json_object_get(outputs, "id"), 0)), 321);
}
END_TEST

START_TEST(a_printed_stage_exports_too) {
    test_command_text("compile m.mir --step power --emit fused -o fused.mir");
    test_command_text("export fused.mir -o b");
    test_assert_holds(test_command_text("run b/libfused.so --input x=2 --input n=3"), "slope = 12");
}
END_TEST

START_TEST(the_files_depend_on_neither_the_place_nor_the_cache) {
    ck_assert(mkdir("elsewhere", S_IRWXU) == 0 && link("m.mir", "elsewhere/m.mir") == 0);
    test_command_text("export m.mir -o a --dim D=4");
    setenv("LOCKSTEP_CACHE", "empty", 1);
    test_command_text("export elsewhere/m.mir -o b --dim D=4");
    test_assert_same_files("a/libm.so", "b/libm.so");
    test_assert_same_files("a/m.h", "b/m.h");
    test_assert_same_files("a/m.safetensors", "b/m.safetensors");
}
END_TEST

START_TEST(what_it_was_not_exported_for_is_an_error) {
    test_command_text("export m.mir -o b --step train --dim D=2 --batch 2");
    test_command_text("run b/libm.so --input x=[[1,2]]");
    test_assert_refused(test_command("run b/libm.so --input x=[[1,2],[3,4],[5,6]]"), 1,
                        "the batch has 3 rows, but the bundle takes at most 2");
    test_assert_refused(test_command("run b/libm.so --input x=[[1,2,3]]"), 1, "dim=D=2");
    test_assert_refused(test_command("run b/libm.so --random-inputs --replicas 2"), 1,
                        "exported for replicas=1, threads=1");
    test_assert_refused(test_command("run b/libm.so --random-inputs --step power"), 1, "without the step 'power'");
    test_assert_refused(test_command("export b/libm.so -o c"), 1, "a bundle already");
    test_assert_refused(test_command("bench b/libm.so"), 1, "needs the .mir source");
    /* The loop takes the bundle's batch. */
    TEST_DATA_SAVE("rows.csv", "1,2\n3,4\n5,7\n8,8\n");
    test_command_text("train b/libm.so --data x=rows.csv");
}
END_TEST

START_TEST(a_tape_has_the_room_that_was_asked_for) {
    test_command_text("export m.mir -o b --step power --trips 100");
    test_assert_holds(test_command_text("run b/libm.so --step power --input x=1 --input n=100"), "slope = 100");
    test_assert_refused(test_command("run b/libm.so --step power --input x=1 --input n=101"), 1,
                        "more than the 100 trips that the bundle has room for");
}
END_TEST

START_TEST(another_cpu_is_refused) {
    static const char *const names[] = {"amx", "avx512_bf16", "sse2", "neon_bf16", "neon"};
    for (int i = 0; i < LKS_COUNT(names); i++) {
        if (lks_runs_here(lks_cpu_tuning(names[i], 0))) continue;
        char words[100];
        snprintf(words, sizeof words, "the bundle is for %s, which this CPU can't run", names[i]);
        test_command_text("export m.mir -o b --step power --cpu %s", names[i]);
        test_assert_refused(test_command("check b/libm.so"), 1, words);
    }
}
END_TEST

START_TEST(it_needs_bf16_instructions_only_for_bf16) {
    lks_cpu best;
    ck_assert_int_eq(lks_find_cpu(NULL, &best, NULL), LKS_OK);
    const char *precision = _i ? "mixed_bf16" : "f32", *cpu = _i ? best.name : lks_cpu_without_bf16(best.name);
    test_command_text("export m.mir -o default --step power --precision %s", precision);
    test_command_text("export m.mir -o named --step power --precision %s --cpu %s", precision, cpu);
    test_assert_same_files("default/libm.so", "named/libm.so");
}
END_TEST

START_TEST(another_version_or_damage_is_refused) {
    test_command_text("export m.mir -o b --step power");
    lks_file file;
    ck_assert(lks_file_read("b/libm.so", &file, NULL) == LKS_OK);
    char *bytes = (char *)file.bytes, *version = memmem(bytes, file.size, LKS_VERSION, strlen(LKS_VERSION));
    test_data_save("short.so", bytes, file.size / 2);
    bytes[file.size / 2] ^= 1;
    test_data_save("flipped.so", bytes, file.size);
    ck_assert_ptr_nonnull(version);
    *version = '9';
    test_data_save("newer.so", bytes, file.size);
    lks_file_close(&file);
    test_assert_refused(test_command("check short.so"), 1, "short.so: the bundle is cut short or damaged");
    test_assert_refused(test_command("check flipped.so"), 1, "cut short or damaged");
    test_assert_refused(test_command("check newer.so"), 1, "the bundle is for Lockstep 9.");
}
END_TEST

START_TEST(the_system_loads_it_and_the_model_outlives_it) {
    test_command_text("export m.mir -o b --step power --name given");
    void *library = dlopen("b/libgiven.so", RTLD_NOW), *symbol = library ? dlsym(library, "given_bundle") : NULL;
    ck_assert_msg(symbol, "%s", dlerror());
    const lks_bundle *(*bundle)(void) = NULL;
    memcpy((void *)&bundle, (const void *)&symbol, sizeof symbol);
    lks_model *model = NULL;
    lks_error err;
    ck_assert_msg(lks_model_open_bundle(bundle(), NULL, &model, &err) == LKS_OK, "%s", err.message);
    dlclose(library);
    ck_assert_msg(lks_model_prepare(model, "power", NULL, NULL, &err) == LKS_OK, "%s", err.message);
    lks_model_close(model);
    ck_assert_int_eq(lks_model_open_bundle((const lks_bundle *)"text", NULL, &model, &err), LKS_MISUSE);
}
END_TEST

START_TEST(it_overwrites_only_an_earlier_export) {
    TEST_DATA_SAVE("m.safetensors", "a week of training");
    test_assert_refused(test_command("export m.mir -o ."), 1,
                        "./m.safetensors exists and is not from an earlier export");
    ck_assert_str_eq(test_file_text("m.safetensors"), "a week of training");
    for (int round = 0; round < 2; round++) test_command_text("export m.mir -o b --step power");
}
END_TEST

START_TEST(bad_requests_write_nothing) {
    test_assert_refused(test_command("export m.mir"), 2, "give -o FOLDER");
    test_assert_refused(test_command("export m.mir -o b --name a-b"), 2, "--name must be a C identifier");
    test_assert_refused(test_command("export m.mir -o b --name features"), 1, "would hide the header <features.h>");
    test_assert_refused(test_command("export m.mir -o b --arch volta"), 2, "--arch takes a name such as sm_80");
    test_assert_refused(test_command("export m.mir -o b --interpret"), 2, "interpreter");
    test_assert_refused(test_command("export m.mir -o b --cpu z80"), 1, "no instruction set 'z80'");
    test_assert_refused(test_command("export m.mir -o b --step trian"), 1, "no step 'trian'");
    test_assert_refused(test_command("export m.mir -o no/such"), 1, "can't make the folder 'no/such'");
    ck_assert(access("b", F_OK) != 0);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("export");
    TCase *all = tcase_create("export");
    tcase_add_checked_fixture(all, begin, test_command_end);
    tcase_add_loop_test(all, it_trains_to_the_same_bits_as_its_source, 0, LKS_COUNT(ways));
    tcase_add_test(all, it_carries_the_weights_that_it_is_given);
    tcase_add_test(all, it_holds_its_imports_and_vocabularies);
    tcase_add_test(all, a_printed_stage_exports_too);
    tcase_add_test(all, the_files_depend_on_neither_the_place_nor_the_cache);
    tcase_add_test(all, what_it_was_not_exported_for_is_an_error);
    tcase_add_test(all, a_tape_has_the_room_that_was_asked_for);
    tcase_add_test(all, another_cpu_is_refused);
    tcase_add_loop_test(all, it_needs_bf16_instructions_only_for_bf16, 0, 2);
    tcase_add_test(all, another_version_or_damage_is_refused);
    tcase_add_test(all, the_system_loads_it_and_the_model_outlives_it);
    tcase_add_test(all, it_overwrites_only_an_earlier_export);
    tcase_add_test(all, bad_requests_write_nothing);
    suite_add_tcase(suite, all);
    return suite;
}
