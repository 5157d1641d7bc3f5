#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "infiniband_exporter/sources/host/directory.h"
#include "infiniband_exporter/sources/host/kernel.h"
#include "infiniband_exporter/sources/host/network.h"

namespace ibx::host {

struct HostOptions {
  std::string sysfs = "/sys";
  std::string include{};  // Regular expressions, matched anywhere in a device's name.
  std::string exclude{};
  std::optional<unsigned> roce_priority{};
  bool roce = true;
  std::string procfs = "/proc";
  std::string kmsg = "/dev/kmsg";
  std::optional<bool> reads_kernel_log{};  // Unset: where it can be read.
};

// Applications choose their own traffic class, so this is the best evidence, not a certainty.
std::optional<RocePriority> infer_roce_priority(const Roce& roce, std::optional<unsigned> from_flag);

// Reads one RDMA device, and remembers what makes the next reading cheaper. Several threads may read at once.
class DeviceReader {
 public:
  DeviceReader(std::string name, HostOptions options, std::shared_ptr<Kernel> kernel)
      : name_(std::move(name)), options_(std::move(options)), kernel_(std::move(kernel)) {}

  // None if the entry is not a device, or no longer one.
  std::optional<Device> read();

  const ReadGate& gate() const { return gate_; }

 private:
  // Refreshed once a minute, or when the port changes.
  struct PortMemory {
    Time expires{};
    std::optional<std::uint64_t> state{};
    std::optional<unsigned> gid_slots{};  // Tables have up to 1,024 slots, and fill from the start.
    std::optional<unsigned> pkey_slots{};
    bool mtu_was_read = false;  // Opening a verbs context is costly.
    std::optional<std::uint64_t> netdev_mtu{};
    std::optional<Mtu> mtu{};
  };

  // What changes only when the driver loads. Refreshed once a minute.
  struct Identity {
    Time expires{};
    Device device{};
    bool iwarp = false;
    std::vector<std::string> bridges{};
    std::vector<std::string> ethernet_parts{};  // mlx5 has the reporters of its queues on these auxiliary devices.
  };

  // What the ports of one reading share.
  struct Context {
    const Directory& root;
    const Directory& directory;
    const Identity& identity;
    AdapterInterfaces interfaces;
    std::vector<InterfaceAddress> addresses;  // Of the whole host.
  };

  Identity identify(const Directory& root, const Directory& directory);
  Port read_port(const Context& context, unsigned number);
  bool read_counters(const Directory& directory, Port& port);
  void read_network(const Context& context, Port& port);
  void read_addresses(const Context& context, Port& port);
  void read_reporters(const Identity& identity, Device& device);
  Roce read_roce(const Directory& root, const Directory& device, const Port& port);
  RoceLink read_roce_link(const Directory& net, const std::string& netdev);
  PortMemory recall(const Port& port);

  const std::string name_;
  const HostOptions options_;
  const std::shared_ptr<Kernel> kernel_;
  ReadGate gate_;
  OpenFiles open_files_;
  std::mutex mutex_;
  Identity identity_;
  std::map<unsigned, PortMemory> ports_;
};

}  // namespace ibx::host
