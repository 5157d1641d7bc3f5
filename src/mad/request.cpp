#include "infiniband_exporter/mad/request.h"

#include <infiniband/mad.h>

#include <algorithm>

#include "infiniband_exporter/mad/attributes.h"

namespace ibx::mad {
namespace {

// The header is written by offset: libibmad's setters work bit by bit, and this runs once for every port.
constexpr std::size_t kClassAt = 1;
constexpr std::size_t kMethodAt = 3;
constexpr std::size_t kStatusAt = 4;
constexpr std::size_t kHopCountAt = 7;
constexpr std::size_t kTransactionAt = 12;
constexpr std::size_t kAttributeAt = 16;
constexpr std::size_t kModifierAt = 20;
constexpr std::size_t kKeyAt = 24;
constexpr std::size_t kDirectedLidsAt = 32;
constexpr std::size_t kComponentMaskAt = 48;
constexpr std::size_t kRouteAt = 129;
constexpr std::size_t kLongestRoute = 63;
constexpr std::uint8_t kGetResponse = 0x81;

template <class Integer>
void store(Mad& mad, std::size_t at, Integer value) {
  for (std::size_t byte = 0; byte < sizeof(Integer); ++byte) {
    mad[at + byte] = static_cast<std::uint8_t>(value >> (8 * (sizeof(Integer) - 1 - byte)));
  }
}

template <class Integer>
Integer load(const Mad& mad, std::size_t at) {
  Integer value = 0;
  for (std::size_t byte = 0; byte < sizeof(Integer); ++byte) value = static_cast<Integer>(value << 8U | mad[at + byte]);
  return value;
}

MadClass class_of(const Mad& mad) { return static_cast<MadClass>(mad[kClassAt]); }

std::size_t payload_offset(MadClass mad_class) {
  constexpr std::size_t kVendorDataAt = 32;
  if (mad_class == MadClass::vendor) return kVendorDataAt;
  return mad_class == MadClass::sa ? IB_SA_DATA_OFFS : IB_SMP_DATA_OFFS;
}

}  // namespace

MadAddress address_of(const Request& request, const Partition& partition) {
  if (request.is_smp()) return {.lid = request.lid};
  return {request.lid, 1, IB_DEFAULT_QP1_QKEY, partition.service_level, partition.index};
}

Mad encode(const Request& request, std::uint32_t transaction, std::uint64_t m_key) {
  const std::uint8_t class_version = request.mad_class == MadClass::sa ? 2 : 1;
  Mad mad{1, static_cast<std::uint8_t>(request.mad_class), class_version, IB_MAD_METHOD_GET};
  store(mad, kTransactionAt, transaction);
  store(mad, kAttributeAt, request.attribute);
  store(mad, kModifierAt, request.modifier);
  std::ranges::copy(request.payload, mad.begin() + payload_offset(request.mad_class));
  if (request.is_smp()) store(mad, kKeyAt, m_key);
  if (request.mad_class == MadClass::vendor) store(mad, kKeyAt, request.vendor_key);
  if (request.mad_class == MadClass::directed_smp) {
    const auto route = request.route.first(std::min(request.route.size(), kLongestRoute));
    mad[kHopCountAt] = static_cast<std::uint8_t>(route.size());
    store(mad, kDirectedLidsAt, std::uint32_t{0xffffffff});  // Both permissive.
    std::ranges::copy(route, mad.begin() + kRouteAt);
  } else if (request.mad_class == MadClass::sa && request.attribute == Request::kPathRecord) {
    constexpr std::size_t kLidsAt = 40;  // DLID and SLID, which are components 4 and 5 of the record.
    auto* const record = mad.begin() + payload_offset(MadClass::sa);
    std::swap_ranges(record, record + 4, record + kLidsAt);
    store(mad, kComponentMaskAt, std::uint64_t{0b110000U});
  } else if (request.mad_class == MadClass::sa) {
    const bool names_port = request.payload[2] != 0;
    store(mad, kComponentMaskAt, std::uint64_t{names_port ? 0b11U : 0b01U});
  }
  return mad;
}

std::uint32_t transaction_of(const Mad& mad) { return load<std::uint32_t>(mad, kTransactionAt); }

std::uint16_t status_of(const Mad& mad) {
  const auto status = load<std::uint16_t>(mad, kStatusAt);
  return class_of(mad) == MadClass::directed_smp ? status & 0x7fffU : status;  // The top bit is its direction.
}

bool answers(const Mad& mad, const Request& request) {
  // A refusal or a redirect need not repeat the attribute.
  return mad[kMethodAt] == kGetResponse && class_of(mad) == request.mad_class &&
         (status_of(mad) != 0 || load<std::uint16_t>(mad, kAttributeAt) == request.attribute);
}

const std::uint8_t* payload_of(const Mad& mad) { return mad.data() + payload_offset(class_of(mad)); }

std::optional<MadAddress> redirect_target(const Mad& mad) {
  const std::uint8_t* info = payload_of(mad);
  const MadAddress target{.lid = static_cast<Lid>(field(info, IB_CPI_REDIRECT_LID_F)),
                          .qp = field(info, IB_CPI_REDIRECT_QP_F),
                          .q_key = field(info, IB_CPI_REDIRECT_QKEY_F),
                          .service_level = static_cast<std::uint8_t>(field(info, IB_CPI_REDIRECT_SL_F))};
  return is_unicast(target.lid) && target.qp != 0 ? std::optional(target) : std::nullopt;
}

}  // namespace ibx::mad
