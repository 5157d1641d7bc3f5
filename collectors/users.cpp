#include "infiniband_exporter/model/users.h"

#include "infiniband_exporter/collectors/collector.h"

namespace ibx::collectors::of_users {
namespace {

metrics::Catalogue catalogue;
const auto& kQueuePairs =
    catalogue.gauge("infiniband_host_user_queue_pairs", {"device", "hpc_job", "namespace", "pod"},
                    "Queue pairs that a job or a pod has on the adapter. All other processes count without either.");
const auto& kContexts = catalogue.gauge("infiniband_host_user_contexts", {"device", "hpc_job", "namespace", "pod"},
                                        "How often it has opened the adapter.");
const auto& kVisible = catalogue.gauge("infiniband_host_users_visible", {},
                                       "0 if some users of the adapters cannot be seen. /api/v1/host says why.");

class UsersCollector final : public Collector {
 public:
  void declare(state::Parts& needs) const override { needs.host = true; }

  Health collect(const Scrape& scrape, metrics::Batch& batch) override {
    const state::World& world = *scrape.snapshot.world;
    const auto* users = world.reading<host::Users>();
    if (users == nullptr || world.host->adapters.empty()) return {};
    batch.add(kVisible, {}, users->unseen.empty());
    for (const auto& [device, of_device] : users->by_device) {
      if (world.host->find_adapter(device) == nullptr) continue;
      for (const auto& [user, usage] : of_device) {
        batch.add(kQueuePairs, {device, user.job, user.pod_namespace, user.pod}, usage.queue_pairs);
        batch.add(kContexts, {device, user.job, user.pod_namespace, user.pod}, usage.contexts);
      }
    }
    return {.oldest_reading = world.time - users->time};
  }
};

}  // namespace

Spec spec() {
  return {.name = "users",
          .help = "The jobs and pods that use this host's adapters",
          .about = About::this_host,
          .enabled = Default::with_host,
          .catalogue = &catalogue,
          .make = [](const Settings& /*settings*/) { return std::make_unique<UsersCollector>(); }};
}

}  // namespace ibx::collectors::of_users
