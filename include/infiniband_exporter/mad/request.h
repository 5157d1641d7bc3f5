#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>

#include "infiniband_exporter/base/result.h"
#include "infiniband_exporter/base/time.h"
#include "infiniband_exporter/model/topology.h"

namespace ibx::mad {

inline constexpr std::size_t kMadSize = 256;
inline constexpr std::size_t kMadHeaderSize = 24;
using Mad = std::array<std::uint8_t, kMadSize>;

enum class MadClass : std::uint8_t { smp = 0x01, sa = 0x03, perf = 0x04, vendor = 0x0a, directed_smp = 0x81 };

struct MadAddress {
  Lid lid = 0;
  std::uint32_t qp = 0;
  std::uint32_t q_key = 0;
  std::uint8_t service_level = 0;
  std::uint16_t p_key_index = 0;
};

// A Get. There is no way to express any other method.
struct Request {
  MadClass mad_class = MadClass::perf;
  std::uint16_t attribute = 0;
  Lid lid = 0;
  std::uint32_t modifier = 0;
  std::array<std::uint8_t, 32> payload{};  // The start of the attribute's bytes; the rest are zeros.
  std::span<const std::uint8_t> route{};   // Directed SMPs. Must outlive the request.
  std::uint64_t vendor_key = 0;
  Guid guid = 0;  // Of the port that an SMP by LID is for, which decides its M_Key.

  bool is_smp() const { return mad_class == MadClass::smp || mad_class == MadClass::directed_smp; }

  static Request perf(std::uint16_t attribute, Lid lid, std::uint8_t port) {
    return {MadClass::perf, attribute, lid, 0, {0, port}};
  }
  static Request smp(std::uint16_t attribute, const Device& device, std::uint32_t modifier = 0) {
    return {.mad_class = MadClass::smp,
            .attribute = attribute,
            .lid = device.lid,
            .modifier = modifier,
            .guid = device.guid};
  }
  static Request directed(std::uint16_t attribute, std::span<const std::uint8_t> route, std::uint32_t modifier = 0) {
    return {MadClass::directed_smp, attribute, 0xffff, modifier, {}, route};
  }

  // By LID, unless the local port takes directed routes only.
  static Request smp_to(const Topology& topology, const Device& device, std::uint16_t attribute,
                        std::uint32_t modifier = 0) {
    return topology.local_port.is_split() && device.route ? directed(attribute, *device.route, modifier)
                                                          : smp(attribute, device, modifier);
  }

  // For the subnet administrator: a path between two LIDs.
  static constexpr std::uint16_t kPathRecord = 0x35;
  static Request path(Lid sm_lid, Lid from, Lid to) {
    const auto high = [](Lid lid) { return static_cast<std::uint8_t>(lid >> 8U); };
    const auto low = [](Lid lid) { return static_cast<std::uint8_t>(lid); };
    return {MadClass::sa, kPathRecord, sm_lid, 0, {high(to), low(to), high(from), low(from)}};
  }

  // For the subnet administrator: the record that starts with `subject`, followed by `port` unless that is 0.
  static Request record(std::uint16_t attribute, Lid sm_lid, Lid subject, std::uint8_t port = 0) {
    return {MadClass::sa,
            attribute,
            sm_lid,
            0,
            {static_cast<std::uint8_t>(subject >> 8U), static_cast<std::uint8_t>(subject), port}};
  }
};

MadAddress address_of(const Request& request, const Partition& partition);
Mad encode(const Request& request, std::uint32_t transaction, std::uint64_t m_key);

std::uint32_t transaction_of(const Mad& mad);  // The low half: the kernel replaces the rest.
std::uint16_t status_of(const Mad& mad);
bool answers(const Mad& mad, const Request& request);

// The attribute's bytes: at least 64 for an SMP, 224 in the vendor class, 192 otherwise.
const std::uint8_t* payload_of(const Mad& mad);

// Where a redirect's ClassPortInfo points, if that can be reached by LID.
std::optional<MadAddress> redirect_target(const Mad& mad);

// A reply, or the kernel's notice that a request got none.
struct Received {
  Mad mad{};
  std::size_t length = 0;  // Only the header comes back with a timeout.
  int error = 0;           // An errno value.
};

// Not thread-safe.
class Transport {
 public:
  virtual ~Transport() = default;

  // Sends once; retries are the caller's business.
  virtual Result<> send(const MadAddress& to, const Mad& mad, Duration timeout) = 0;

  // False if nothing came within `wait`.
  virtual Result<bool> receive(Received& received, Duration wait) = 0;
};

using TransportFactory = std::function<Result<std::unique_ptr<Transport>>(const LocalPort&)>;

}  // namespace ibx::mad
