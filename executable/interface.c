#include "executable/interface.h"

static void serialize_entry(lks_serializer *s, lks_archive_entry *entry) {
    LKS_SERIALIZE(s, entry->kind);
    lks_serialize_text(s, &entry->name);
    LKS_SERIALIZE(s, entry->size);
    lks_serialize_bytes(s, (const void **)&entry->bytes, entry->size);
}

void lks_serialize_manifest(lks_serializer *s, void *object) {
    lks_manifest *manifest = object;
    LKS_SERIALIZE_LIST(s, manifest->steps, lks_serialize_signature);
    LKS_SERIALIZE_LIST(s, manifest->sources, serialize_entry);
    LKS_SERIALIZE(s, manifest->default_batch);
}

static void serialize_argument(lks_serializer *s, lks_formula_argument *argument) {
    LKS_SERIALIZE(s, argument->variable);
    LKS_SERIALIZE(s, argument->constant);
}

static void serialize_variable(lks_serializer *s, lks_variable_interface *variable) {
    lks_initial_value *initial = &variable->initial;
    lks_serialize_text(s, &variable->name);
    lks_serialize_type(s, &variable->type);
    LKS_SERIALIZE(s, variable->trained);
    LKS_SERIALIZE(s, variable->role);
    LKS_SERIALIZE(s, initial->data_bytes);
    lks_serialize_bytes(s, &initial->data, (size_t)initial->data_bytes);
    LKS_SERIALIZE(s, initial->formula);
    LKS_SERIALIZE(s, initial->batch);
    LKS_SERIALIZE_LIST(s, initial->arguments, serialize_argument);
    lks_serialize_location(s, &variable->where);
}

static void serialize_bounds(lks_serializer *s, lks_bounds *bounds) {
    LKS_SERIALIZE(s, bounds->least);
    LKS_SERIALIZE(s, bounds->most);
}

static void serialize_feed(lks_serializer *s, lks_feed_interface *feed) {
    lks_serialize_type(s, &feed->type);
    for (int i = 0; i < LKS_COUNT(feed->bounds); i++) serialize_bounds(s, &feed->bounds[i]);
}

static void serialize_output(lks_serializer *s, lks_output_interface *output) {
    lks_serialize_type(s, &output->type);
    LKS_SERIALIZE(s, output->digest);
}

static void serialize_step(lks_serializer *s, lks_step_interface *step) {
    lks_serialize_signature(s, &step->signature);
    LKS_SERIALIZE_LIST(s, step->feeds, serialize_feed);
    LKS_SERIALIZE_LIST(s, step->outputs, serialize_output);
    LKS_SERIALIZE(s, step->updates);
    LKS_SERIALIZE(s, step->stores);
    LKS_SERIALIZE(s, step->guards_update);
}

static void serialize_fed_variables(lks_serializer *s, lks_fed_variables *fed) {
    lks_serialize_text(s, &fed->input);
    LKS_SERIALIZE_LIST(s, fed->variables, lks_serialize_int);
}

static void serialize_probe(lks_serializer *s, lks_probe *probe) {
    lks_serialize_text(s, &probe->path);
    LKS_SERIALIZE(s, probe->exists);
}

void lks_serialize_interface(lks_serializer *s, void *object) {
    lks_interface *interface = object;
    LKS_SERIALIZE_LIST(s, interface->variables, serialize_variable);
    LKS_SERIALIZE_LIST(s, interface->steps, serialize_step);
    LKS_SERIALIZE_LIST(s, interface->inputs, serialize_fed_variables);
    LKS_SERIALIZE_LIST(s, interface->warnings, lks_serialize_text);
    LKS_SERIALIZE_LIST(s, interface->probes, serialize_probe);
    for (int i = 0; i < LKS_MAX_NAMED; i++) serialize_bounds(s, &interface->named[i]);
}

/* Rounded toward the first. */
static int64_t between(int64_t first, int64_t last, int64_t batch) {
    return first + (int64_t)(((long double)last - (long double)first) * (long double)(batch - 1) / (LKS_MAX_BATCH - 1));
}

/* Each bound is the tightest of some that are linear in the batch, so the line between its two ends is within it. */
lks_bounds lks_feed_bounds(const lks_feed_interface *feed, int64_t batch) {
    const lks_bounds *ends = feed->bounds;
    return (lks_bounds){between(ends[0].least, ends[1].least, batch), between(ends[0].most, ends[1].most, batch)};
}
