#include "infiniband_exporter/mad/umad.h"

#include <fcntl.h>
#include <infiniband/umad.h>
#include <poll.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <mutex>
#include <tuple>

#include "infiniband_exporter/base/file.h"
#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/mad/local_port.h"

namespace ibx::mad {
namespace {

// libumad2sim sets itself up on the first look at a device, without a lock.
std::mutex library_mutex;

int to_milliseconds(Duration duration) { return static_cast<int>(std::max<Duration::rep>(1, duration / 1ms)); }

std::string_view explain_refusal(int error) {
  if (error == EPROTONOSUPPORT) return "; the port has no management queue pair, as with a virtual function";
  return error == EACCES || error == EPERM ? "; a security module such as SELinux may deny it"
                                           : "; the kernel log says why";
}

// One open umad device, with an agent for each class that goes through it.
class UmadPort {
 public:
  UmadPort() { agents_.fill(-1); }
  UmadPort(const UmadPort&) = delete;
  ~UmadPort() {
    if (id_ < 0) return;
    for (const int agent : agents_) {
      if (agent >= 0) umad_unregister(id_, agent);
    }
    umad_close_port(id_);
  }

  Result<> open(const std::string& device, int number, const std::vector<MadClass>& classes) {
    id_ = umad_open_port(device.c_str(), number);
    if (id_ < 0) return fail("cannot open {} port {}: {}", device, number, errno_text(-id_));
    for (const MadClass mad_class : classes) {
      const auto code = static_cast<std::uint8_t>(mad_class);
      agents_[code] = umad_register(id_, code, mad_class == MadClass::sa ? 2 : 1, 0, nullptr);
      if (agents_[code] >= 0) continue;
      const int error = errno;  // libibumad returns EPERM for every cause.
      return fail("the kernel refuses an agent for MAD class {:#x} on {} port {}: {}{}", code, device, number,
                  errno_text(error), explain_refusal(error));
    }
    return {};
  }

  int id() const { return id_; }
  int agent_for(const Mad& mad) const { return agents_[mad[1]]; }

 private:
  int id_ = -1;
  std::array<int, 256> agents_{};
};

class UmadTransport final : public Transport {
 public:
  Result<> open(const LocalPort& port) {
    const std::vector<MadClass> classes{MadClass::perf, MadClass::vendor, MadClass::sa, MadClass::smp,
                                        MadClass::directed_smp};
    if (!port.is_split()) return general_.open(port.device, port.number, classes);
    return general_.open(port.device, port.number, {MadClass::perf, MadClass::vendor, MadClass::sa}).and_then([&] {
      return smp_.open(port.smp_device, port.smp_number, {MadClass::directed_smp});
    });
  }

  Result<> send(const MadAddress& to, const Mad& mad, Duration timeout) override {
    const UmadPort& port = smp_.agent_for(mad) >= 0 ? smp_ : general_;
    buffer_.fill(0);
    std::memcpy(umad_get_mad(buffer_.data()), mad.data(), mad.size());
    umad_set_addr(buffer_.data(), to.lid, static_cast<int>(to.qp), to.service_level, static_cast<int>(to.q_key));
    umad_set_pkey(buffer_.data(), to.p_key_index);
    // A timeout of 0 would tell the kernel to drop the reply.
    if (umad_send(port.id(), port.agent_for(mad), buffer_.data(), kMadSize, to_milliseconds(timeout), 0) < 0) {
      return fail("cannot send a MAD: {}", errno_text(errno));
    }
    return {};
  }

  Result<bool> receive(Received& received, Duration wait) override {
    int id = general_.id();
    if (smp_.id() >= 0) {
      std::array<pollfd, 2> ports{{{umad_get_fd(smp_.id()), POLLIN, 0}, {umad_get_fd(id), POLLIN, 0}}};
      if (::poll(ports.data(), ports.size(), to_milliseconds(wait)) <= 0) return false;
      if (ports[0].revents != 0) id = smp_.id();
    }
    int length = kMadSize;
    const int agent = umad_recv(id, buffer_.data(), &length, to_milliseconds(wait));
    if (agent == -ETIMEDOUT || agent == -EAGAIN || agent == -EINTR) return false;
    if (agent < 0) return fail("cannot receive a MAD: {}", errno_text(-agent));
    received.error = umad_status(buffer_.data());
    received.length = std::min(static_cast<std::size_t>(length), kMadSize);
    std::memcpy(received.mad.data(), umad_get_mad(buffer_.data()), received.length);
    return true;
  }

 private:
  UmadPort general_;
  UmadPort smp_;  // Open only on a split adapter.
  alignas(ib_user_mad) std::array<std::uint8_t, sizeof(ib_user_mad) + kMadSize> buffer_{};
};

LocalCandidate describe(const umad_port_t& port) {
  constexpr std::uint32_t kSmDisabled = 0x400;
  const std::string_view layer = port.link_layer;  // "IB" on kernels that have no such file.
  std::vector<std::uint16_t> p_keys(port.pkeys, port.pkeys + port.pkeys_size);
  while (!p_keys.empty() && (p_keys.back() & ~Partition::kFullMember) == 0) p_keys.pop_back();
  return {.device = port.ca_name,
          .number = static_cast<std::uint8_t>(port.portnum),
          .infiniband = layer == "InfiniBand" || layer == "IB",
          .state = port_state_of(std::max(port.state, 1U)),
          .guid = be64toh(port.port_guid),
          .smps_disabled = (be32toh(port.capmask) & kSmDisabled) != 0,
          .p_keys = std::move(p_keys),
          .service_level = static_cast<std::uint8_t>(port.sm_sl)};
}

std::optional<std::string> umad_path(const LocalCandidate& port) {
  for (int index = 0; index < UMAD_MAX_PORTS * 16; ++index) {
    const auto says = [&](std::string_view file, const std::string& expected) {
      const auto text = read_file(fmt::format("/sys/class/infiniband_mad/umad{}/{}", index, file), kMebibyte);
      return text && trim(*text) == expected;
    };
    if (says("ibdev", port.device) && says("port", std::to_string(port.number))) {
      return fmt::format("/dev/infiniband/umad{}", index);
    }
  }
  return std::nullopt;
}

}  // namespace

Result<std::unique_ptr<Transport>> open_umad_transport(const LocalPort& port) {
  const std::scoped_lock lock(library_mutex);
  auto transport = std::make_unique<UmadTransport>();
  if (const auto opened = transport->open(port); !opened) return fail(opened.error());
  return transport;
}

std::vector<LocalCandidate> list_local_ports() {
  const std::scoped_lock lock(library_mutex);
  std::vector<LocalCandidate> ports;
  umad_device_node* devices = umad_get_ca_device_list();
  for (const umad_device_node* device = devices; device != nullptr; device = device->next) {
    umad_ca_t adapter{};
    if (umad_get_ca(device->ca_name, &adapter) < 0) continue;
    for (const umad_port_t* port : adapter.ports) {
      if (port != nullptr) ports.push_back(describe(*port));
    }
    umad_release_ca(&adapter);
  }
  umad_free_ca_device_list(devices);
  std::ranges::sort(ports, [](const LocalCandidate& a, const LocalCandidate& b) {
    const int order = ::strverscmp(a.device.c_str(), b.device.c_str());  // mlx5_2 before mlx5_10.
    return order != 0 ? order < 0 : a.number < b.number;
  });
  return ports;
}

std::optional<LocalPort> port_of_the_tools(const std::string& device, unsigned number) {
  const std::scoped_lock lock(library_mutex);
  umad_port_t port{};
  if (umad_get_port(device.empty() ? nullptr : device.c_str(), static_cast<int>(number), &port) < 0)
    return std::nullopt;
  const LocalCandidate chosen = describe(port);
  umad_release_port(&port);
  return LocalPort{chosen.device, chosen.device, chosen.number, chosen.number};
}

Result<> check_umad_access(const LocalCandidate& port) {
  constexpr Error::Cause kUnavailable = Error::Cause::unavailable;
  const auto path = umad_path(port);
  if (!path) return fail(kUnavailable, "{} has no umad device; load the ib_umad module", port.device);
  if (const Descriptor device(::open(path->c_str(), O_RDWR | O_NONBLOCK | O_CLOEXEC)); device) return {};
  const int error = errno;
  return fail(kUnavailable, "cannot open {} ({} port {}): {}; {}", *path, port.device, port.number, errno_text(error),
              error == EACCES ? "install the udev rule 90-infiniband-exporter.rules and run in its group"
                              : "in a container, pass it in with --device");
}

}  // namespace ibx::mad
