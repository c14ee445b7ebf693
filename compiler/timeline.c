#include "compiler/timeline.h"

#include "backends/cuda/program.h"
#include "compiler/assembly.h"

#include <math.h>

static const double COLLECTIVE_SECONDS = 10e-6;

typedef struct {
    lks_arena *arena;
    const lks_cuda_program *cuda;
    const lks_device_program *program;
    const lks_card_rates *card;
    bool tf32;
    const lks_launch **launches; /* by command; NULL for what computes nothing */
    lks_timeline timeline;
    double exchanges_end;
    int awaited; /* the exchanges before this event have been waited for */
} tracer;

static double rate_of(const tracer *c, const lks_launch *launch, const lks_cuda_cost *cost) {
    const lks_card_rates *card = c->card;
    const bool convolves = cost->library && c->program->commands.items[launch->instruction].convolution;
    if (launch->dtype == LKS_F64) return card->f64;
    /* The softmax between its products keeps attention well below the libraries' rate. */
    if (c->program->commands.items[launch->instruction].task.attention) return card->half_own;
    if (!cost->library) return cost->tensor_cores ? card->half_own : card->f32;
    const double share = convolves ? card->half_convolution / card->half : 1;
    return lks_is_half(launch->dtype) ? card->half * share : c->tf32 ? card->tf32 * share : card->f32;
}

static void add(tracer *c, lks_timeline_event event) {
    if (!event.shape) event.shape = "";
    LKS_PUSH(c->arena, c->timeline.events, event);
}

static void compute(tracer *c, lks_timeline_event event, double busy) {
    event.begin = c->timeline.seconds;
    event.seconds = fmax(busy, event.bytes / c->card->memory) + event.launches * LKS_LAUNCH_SECONDS;
    c->timeline.launches += event.times * event.launches;
    c->timeline.bytes += event.times * event.bytes;
    c->timeline.flops += event.times * event.flops;
    c->timeline.seconds += event.times * event.seconds;
    add(c, event);
}

static double operand_bytes(const tracer *c, const lks_command *command) {
    double bytes = 0;
    for (int i = 0; i < command->operands.count; i++)
        bytes += (double)lks_byte_count(command->operands.items[i].type, &c->program->capacity);
    return bytes;
}

static const char *shape_of(const tracer *c, const lks_operand *operand) {
    lks_type type = *operand->type;
    for (int i = 0; i < type.rank; i++) type.dims[i] = lks_fixed(lks_dim_size(type.dims[i], &c->program->capacity));
    return lks_type_text(c->arena, &type);
}

static double bytes_read_again(const tracer *c, int command) {
    const lks_cuda_cost *cost = &c->cuda->costs[command];
    return cost->between_reads > c->card->cache_bytes ? cost->reread_bytes : 0;
}

/* The commands that share one launch make one event. */
static void launch(tracer *c, int first, double times) {
    const lks_command *command = &c->program->commands.items[first];
    const lks_cuda_cost *cost = &c->cuda->costs[first];
    const lks_launch *chief = c->launches[first];
    lks_timeline_event event = {.kind = cost->library ? "library" : "launch",
                                .what = chief ? chief->ops : "sort",
                                .shape = chief ? chief->shape : shape_of(c, &command->operands.items[1]),
                                .where = chief ? chief->where : command->where,
                                .launches = command->task.launches.count + (cost->library && !command->task.attention),
                                .times = times};
    double busy = 0;
    for (int i = first; i < first + command->task.instructions; i++) {
        const lks_launch *own = c->launches[i];
        const double replicas = c->program->all_replicas;
        event.bytes += (own ? own->bytes / replicas : operand_bytes(c, command)) + c->cuda->costs[i].extra_bytes +
                       bytes_read_again(c, i);
        const double flops = own ? own->flops / replicas + c->cuda->costs[i].extra_flops : 0;
        event.flops += flops;
        busy += own ? flops / rate_of(c, own, &c->cuda->costs[i]) : 0;
    }
    if (cost->library) event.what = lks_format(c->arena, "%s: %s", cost->library, event.what);
    if (command->task.instructions > 1)
        event.what = lks_format(c->arena, "%s, and %d more", event.what, command->task.instructions - 1);
    compute(c, event, busy);
}

static void copy(tracer *c, const lks_command *command, double times) {
    const lks_timeline_event event = {.kind = "copy",
                                      .what = command->action == LKS_DO_COPY ? "copy" : "clear",
                                      .shape = shape_of(c, command->operands.items),
                                      .where = command->where,
                                      .launches = 1,
                                      .bytes = operand_bytes(c, command),
                                      .times = times};
    compute(c, event, 0);
}

/* In a ring, each card sends all but its own share: once to gather, and twice to sum. */
static void exchange(tracer *c, int number, double times) {
    const lks_command *command = &c->program->commands.items[number];
    const double bytes = operand_bytes(c, command), others = 1 - 1.0 / c->program->all_replicas;
    const int count = command->operands.count;
    const char *first = shape_of(c, command->operands.items);
    const lks_timeline_event event = {
        .kind = "collective",
        .what = command->sums ? "all_reduce" : "all_gather",
        .shape = count > 1 ? lks_format(c->arena, "%s, and %d more", first, count - 1) : first,
        .where = command->where,
        .stream = LKS_STREAM_EXCHANGE,
        .bytes = bytes,
        .times = times,
        .begin = fmax(c->timeline.seconds, c->exchanges_end),
        .seconds = COLLECTIVE_SECONDS + (command->sums ? 2 : 1) * others * bytes / c->card->link,
        .command = number,
        .overlapped = true};
    if (times > 0) c->exchanges_end = event.begin + times * event.seconds;
    c->timeline.exchanged_bytes += times * bytes;
    add(c, event);
}

static void wait_for(tracer *c, int last, double times) {
    double end = c->timeline.seconds;
    bool any = false;
    for (; c->awaited < c->timeline.events.count; c->awaited++) {
        lks_timeline_event *event = &c->timeline.events.items[c->awaited];
        if (event->stream != LKS_STREAM_EXCHANGE) continue;
        if (event->command > last) break;
        const double own_end = event->times > 0 ? event->begin + event->times * event->seconds : 0;
        event->overlapped = own_end <= c->timeline.seconds;
        end = fmax(end, own_end);
        any = true;
    }
    if (!any) return;
    const double seconds = end - c->timeline.seconds;
    add(c, (lks_timeline_event){"wait", "for the collectives", .times = fmin(times, 1), .begin = c->timeline.seconds,
                                .seconds = seconds});
    c->timeline.waiting_seconds += seconds;
    c->timeline.seconds = end;
}

static void steer(tracer *c, const lks_command *command, const char *what, double times) {
    compute(c, (lks_timeline_event){"control", what, .where = command->where, .launches = 1, .times = times}, 0);
}

static void mark(tracer *c, const char *what, double times) {
    add(c, (lks_timeline_event){"control", what, .times = times, .begin = c->timeline.seconds});
}

/* A bound on the seconds of those commands, to choose between the sides of a branch. */
static double weigh(const tracer *c, int begin, int end) {
    double seconds = 0;
    for (int i = begin; i < end; i++)
        seconds += LKS_LAUNCH_SECONDS + (c->launches[i] ? c->launches[i]->bytes / c->card->memory : 0);
    return seconds;
}

static void run(tracer *c, int begin, int end, double times);

/* These two give the command that ends it. */
static int run_branch(tracer *c, int number, double times) {
    const lks_command *all = c->program->commands.items;
    const int middle = all[number].partner, end = all[middle].partner;
    const bool first = weigh(c, number + 1, middle) >= weigh(c, middle + 1, end);
    steer(c, &all[number], "if", times);
    run(c, number + 1, middle, first ? times : 0);
    mark(c, "else", times);
    run(c, middle + 1, end, first ? 0 : times);
    mark(c, "end", times);
    return end;
}

static int run_loop(tracer *c, int number, double times) {
    const lks_command *loop = &c->program->commands.items[number];
    const bool known = loop->bounds[0] && loop->bounds[1];
    const double trips = known ? fmax(0, (double)*loop->bounds[1] - *loop->bounds[0]) : 1;
    steer(c, loop, loop->action == LKS_DO_FOR ? "for" : "while", times);
    run(c, number + 1, loop->partner, times * trips);
    steer(c, loop, "end", times * trips);
    return loop->partner;
}

static void run(tracer *c, int begin, int end, double times) {
    for (int i = begin; i < end; i++) {
        const lks_command *command = &c->program->commands.items[i];
        if (command->task.instructions == 0) continue;
        wait_for(c, command->task.awaits, times);
        if (command->action == LKS_DO_IF)
            i = run_branch(c, i, times);
        else if (command->action == LKS_DO_FOR || command->action == LKS_DO_WHILE)
            i = run_loop(c, i, times);
        else if (command->action == LKS_DO_EXCHANGE)
            exchange(c, i, times);
        else if (command->action == LKS_DO_COPY || command->action == LKS_DO_CLEAR)
            copy(c, command, times);
        else if (command->action != LKS_DO_AWAIT)
            launch(c, i, times);
    }
    wait_for(c, end - 1, times);
}

/* They go on during the step before. */
static void upload(tracer *c) {
    for (int i = 0; i < c->program->transfers.count; i++) {
        const lks_operand *feed = &c->program->transfers.items[i];
        const double bytes = (double)feed->allocation->bytes;
        if (feed->allocation->space == LKS_SPACE_FEED)
            add(c, (lks_timeline_event){"copy", "upload", shape_of(c, feed), .stream = LKS_STREAM_UPLOAD,
                                        .bytes = bytes, .times = 1, .seconds = bytes / c->card->host});
    }
}

static int64_t count_variable_bytes(const lks_plan *plan) {
    int64_t bytes = 0;
    for (int i = 0; i < plan->slots.count; i++)
        if (plan->slots.items[i]->space == LKS_SPACE_VARIABLE) bytes += plan->slots.items[i]->bytes;
    return bytes;
}

lks_timeline lks_make_timeline(const lks_step *fused, const lks_request *request, const lks_card_rates *card,
                               bool tf32) {
    const lks_group_target *group = request->target->groups.items;
    const lks_plan *plan = lks_plan_for(fused, request, group);
    const lks_cuda_options options = lks_cuda_options_for(request, group);
    const lks_cuda_program *cuda = lks_make_cuda_program(plan, &options);
    const lks_device_program program = lks_export_cuda_program(cuda);
    tracer c = {.arena = plan->arena,
                .cuda = cuda,
                .program = &program,
                .card = card,
                .tf32 = tf32,
                .launches = LKS_NEW(plan->arena, const lks_launch *, program.commands.count),
                .timeline = {.arena_bytes = program.memory.bytes, .variable_bytes = count_variable_bytes(plan)}};
    for (int i = 0; i < program.launches.count; i++)
        c.launches[program.launches.items[i].instruction] = &program.launches.items[i];
    upload(&c);
    run(&c, 0, program.commands.count, 1);
    return c.timeline;
}
