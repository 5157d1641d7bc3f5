#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>

#include "infiniband_exporter/base/log.h"
#include "infiniband_exporter/sources/host/device_reader.h"
#include "infiniband_exporter/sources/host/kernel_log.h"
#include "infiniband_exporter/sources/host/pci.h"

namespace ibx::host {

// This host's RDMA devices, each read on a thread of its own. A read that hangs costs only its own value: the
// device is read again without it. Overlapping readings share their work. Thread-safe.
class Host {
 public:
  // Waits for the reading, up to a deadline.
  using Pending = std::function<std::shared_ptr<const HostReading>(Time deadline)>;

  static Result<std::unique_ptr<Host>> create(HostOptions options, const Clock& clock,
                                              std::shared_ptr<Kernel> kernel = real_kernel());

  // Starts reading and returns at once, so that the fabric can be swept meanwhile.
  Pending start();

  // The function lists the node GUIDs of the devices that the flags allow. It may outlive the host.
  std::function<std::set<std::string>()> node_guid_reader() const;

 private:
  class Worker;

  explicit Host(const Clock& clock) : clock_(clock) {}

  const Clock& clock_;
  HostOptions options_;
  std::shared_ptr<Kernel> kernel_;
  std::function<bool(const std::string&)> is_wanted_;
  std::mutex mutex_;
  FunctionScanner scanner_;
  std::optional<KernelLogReader> kernel_log_;
  std::string boot_id_ = clock_.boot_id();
  std::map<std::string, std::shared_ptr<Worker>> workers_;
  log::Condition hanging_{"reads of some RDMA devices hang", "no read hangs any more"};
};

}  // namespace ibx::host
