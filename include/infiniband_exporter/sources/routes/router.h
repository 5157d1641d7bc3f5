#pragma once

#include <mutex>

#include "infiniband_exporter/mad/service.h"
#include "infiniband_exporter/model/trace.h"

namespace ibx::sources {

// Reads forwarding and partition tables when asked: one request at a time, behind any scrape's, and at a bounded rate,
// so that no client can load the fabric with SMPs. A request that finds it busy for long fails with `unavailable`.
// Thread-safe.
class Router {
 public:
  // Without `is_paced` it does not rest between two requests. That is for a command, which asks each device once.
  explicit Router(std::shared_ptr<mad::Service> service, bool is_paced = true, Duration longest_run = 10s)
      : service_(std::move(service)), is_paced_(is_paced), longest_run_(longest_run) {}

  // Completes each trace, of which `from`, `to` and `lid` are set.
  Result<Traces> trace(const Topology& topology, Traces paths);

  // The exit port for each LID, up to the table's top.
  Result<std::vector<std::uint8_t>> read_table(const Topology& topology, DeviceIndex index);

  // By GUID, in the order of each table and without its empty slots. An adapter that does not report them, or is not
  // active yet, is left out.
  std::map<Guid, std::vector<std::uint16_t>> read_p_keys(const Topology& topology,
                                                         std::span<const DeviceIndex> adapters);

  // These two ask the devices themselves, past any route. They are false without an answer.
  bool is_active_at_its_lid(const Topology& topology, DeviceIndex adapter);
  bool has_link(const Topology& topology, DeviceIndex index, std::uint8_t port);

  // As the subnet manager gives it to that path.
  std::optional<unsigned> service_level(const Topology& topology, Lid from, Lid to);

 private:
  // Null without an answer.
  std::optional<std::array<std::uint8_t, 64>> ask(const Topology& topology, const mad::Request& request);
  Result<> run(mad::Work work, const std::size_t& smps);

  const std::shared_ptr<mad::Service> service_;
  const bool is_paced_;
  const Duration longest_run_;
  std::mutex mutex_;
  std::condition_variable freed_;
  bool is_busy_ = false;
  unsigned waiting_ = 0;
  Time paid_until_{};
};

}  // namespace ibx::sources
