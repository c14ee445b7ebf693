#include <gloo/allgatherv.h>
#include <gloo/allreduce.h>
#include <gloo/broadcast.h>
#include <gloo/context.h>
#include <gloo/transport/context.h>
#include <gloo/transport/tcp/device.h>

#include <algorithm>
#include <cstring>
#include <future>
#include <sched.h>
#include <stdexcept>

extern "C" {
#include "runtime/workers/gloo/mesh.h"
#include "support/add.h"
#include "support/dtype.h"
}

namespace {

// A ring takes a hop for each worker, which pays only if each hop carries this much.
constexpr size_t ring_bytes = 64 << 10;

// Gloo's thread spins while a sender holds a connection's lock, so on a shared core it must not preempt that sender.
// It inherits the policy of the thread that starts it.
std::shared_ptr<gloo::transport::Device> create_device(const char *host) {
    const auto create = [host] {
        const sched_param no_priority{};
        if (sched_getscheduler(0) == SCHED_OTHER) sched_setscheduler(0, SCHED_BATCH, &no_priority);
        return gloo::transport::tcp::CreateDevice(host);
    };
    return std::async(std::launch::async, create).get();
}

// Gloo's own rendezvous polls a store key by key. One exchange of all the addresses does the same.
struct context : gloo::Context {
    context(const lks_link_options &options, const char *host) : gloo::Context(options.worker, options.workers) {
        // Its clock counts nanoseconds, and its sockets milliseconds in an int.
        setTimeout(std::chrono::milliseconds(static_cast<int64_t>(std::min(1e3 * options.patience, 2e9))));
        device_ = create_device(host);
        transportContext_ = device_->createContext(rank, size);
        transportContext_->setTimeout(getTimeout());
    }

    std::vector<char> listen_for(int other) {
        return transportContext_->createPair(other)->address().bytes();
    }
};

template <typename Work> lks_status guarded(lks_error *err, Work work) {
    try {
        work();
        return LKS_OK;
    } catch (const std::exception &problem) {
        return lks_fail(err, LKS_UNAVAILABLE, "the workers lost touch: %s", problem.what());
    }
}

} // namespace

struct lks_mesh {
    std::shared_ptr<context> peers;
    std::vector<char> both;
};

lks_status lks_mesh_open(const lks_link_options *options, const char *host, lks_mesh_address *addresses, lks_mesh **out,
                         lks_error *err) {
    return guarded(err, [&] {
        *out = new lks_mesh{std::make_shared<context>(*options, host), {}};
        for (int other = 0; other < options->workers; other++) {
            if (other == options->worker) continue;
            const std::vector<char> address = (*out)->peers->listen_for(other);
            if (address.size() > sizeof addresses->bytes) throw std::length_error("Gloo's address is too long");
            addresses[other].size = static_cast<uint32_t>(address.size());
            std::copy(address.begin(), address.end(), addresses[other].bytes);
        }
    });
}

lks_status lks_mesh_connect(lks_mesh *mesh, const lks_mesh_address *addresses, lks_error *err) {
    return guarded(err, [&] {
        for (int other = 0; other < mesh->peers->size; other++) {
            const char *bytes = addresses[other].bytes;
            const size_t size = std::min<size_t>(addresses[other].size, sizeof addresses->bytes);
            if (other != mesh->peers->rank) mesh->peers->getPair(other)->connect({bytes, bytes + size});
        }
    });
}

void lks_mesh_close(lks_mesh *mesh) {
    delete mesh;
}

lks_status lks_mesh_gather(lks_mesh *mesh, void *data, const size_t *starts, lks_error *err) {
    return guarded(err, [&] {
        std::vector<size_t> sizes(mesh->peers->size);
        std::transform(starts + 1, starts + 1 + sizes.size(), starts, sizes.begin(), std::minus<>());
        gloo::AllgathervOptions options(mesh->peers);
        options.setOutput(static_cast<char *>(data), std::move(sizes));
        gloo::allgatherv(options);
    });
}

// Two workers need only swap their parts, which takes one trip where an all-reduce takes two.
static lks_status sum_pair(lks_mesh *mesh, void *data, lks_dtype dtype, size_t count, lks_error *err) {
    const size_t bytes = count * lks_dtype_bytes(dtype), starts[] = {0, bytes, 2 * bytes};
    LKS_TRY(guarded(err, [&] { mesh->both.resize(std::max(mesh->both.size(), 2 * bytes)); }));
    std::memcpy(&mesh->both[starts[mesh->peers->rank]], data, bytes);
    LKS_TRY(lks_mesh_gather(mesh, mesh->both.data(), starts, err));
    lks_add_arrays(dtype, data, &mesh->both[0], &mesh->both[bytes], count);
    return LKS_OK;
}

lks_status lks_mesh_sum(lks_mesh *mesh, lks_lane lane, void *data, lks_dtype dtype, size_t count, lks_error *err) {
    using algorithm = gloo::AllreduceOptions::Algorithm;
    if (lane == LKS_LANE_QUICK && mesh->peers->size == 2) return sum_pair(mesh, data, dtype, count, err);
    return guarded(err, [&] {
        gloo::AllreduceOptions options(mesh->peers);
        if (lks_dtype_bytes(dtype) == 1) options.setOutput(static_cast<uint8_t *>(data), count);
        if (lks_dtype_bytes(dtype) == 4) options.setOutput(static_cast<uint32_t *>(data), count);
        if (lks_dtype_bytes(dtype) == 8) options.setOutput(static_cast<uint64_t *>(data), count);
        options.setReduceFunction(
            [dtype](void *sum, const void *a, const void *b, size_t n) { lks_add_arrays(dtype, sum, a, b, n); });
        options.setAlgorithm(count * lks_dtype_bytes(dtype) / mesh->peers->size >= ring_bytes ? algorithm::RING
                                                                                              : algorithm::BCUBE);
        options.setTag(lane);
        gloo::allreduce(options);
    });
}

lks_status lks_mesh_broadcast(lks_mesh *mesh, void *data, size_t bytes, lks_error *err) {
    return guarded(err, [&] {
        gloo::BroadcastOptions options(mesh->peers);
        options.setOutput(static_cast<char *>(data), bytes);
        options.setRoot(0);
        gloo::broadcast(options);
    });
}

// A wait that times out fails every other wait and closes every connection, and nothing else in Gloo does.
void lks_mesh_interrupt(lks_mesh *mesh) {
    char unused = 0;
    guarded(nullptr, [&] { mesh->peers->createUnboundBuffer(&unused, 1)->waitRecv(std::chrono::milliseconds(1)); });
}
