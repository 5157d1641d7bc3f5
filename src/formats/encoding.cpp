#include "infiniband_exporter/formats/encoding.h"

namespace ibx::formats {

std::vector<std::uint8_t> Codec::pack(const Json& json) { return Json::to_cbor(json); }

Codec::Json Codec::unpack(std::span<const std::uint8_t> bytes) {
  return Json::from_cbor(bytes.data(), bytes.data() + bytes.size());
}

}  // namespace ibx::formats
