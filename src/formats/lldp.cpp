#include "infiniband_exporter/formats/lldp.h"

#include <nlohmann/json.hpp>

#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/formats/json_limits.h"

namespace ibx::formats {
namespace {

using LldpJson = nlohmann::json;

// In json0 every element is wrapped in an array.
std::span<const LldpJson> elements_at(const LldpJson& parent, const char* key) {
  const auto found = parent.find(key);
  return found != parent.end() && found->is_array() ? found->get_ref<const LldpJson::array_t&>()
                                                    : std::span<const LldpJson>();
}

std::string attribute_of(const LldpJson& element, const char* key) {
  constexpr std::size_t kLongestText = 255;
  const auto found = element.find(key);
  return found != element.end() && found->is_string()
             ? valid_utf8(trim(found->get_ref<const std::string&>()).substr(0, kLongestText))
             : "";
}

std::string value_at(const LldpJson& interface, const char* part, const char* key, const char* attribute = "value") {
  for (const LldpJson& parent : elements_at(interface, part)) {
    for (const LldpJson& element : elements_at(parent, key)) return attribute_of(element, attribute);
  }
  return "";
}

// lldpd does not decode IEEE 802.1Qaz, and gives its bytes as "08,08". The second has the priorities.
std::optional<std::uint8_t> announced_pfc(const LldpJson& interface) {
  for (const LldpJson& list : elements_at(interface, "unknown-tlvs")) {
    for (const LldpJson& tlv : elements_at(list, "unknown-tlv")) {
      if (to_lower(attribute_of(tlv, "oui")) != "00,80,c2" || attribute_of(tlv, "subtype") != "11") continue;
      const std::string value = attribute_of(tlv, "value");
      const auto bytes = split(value, ',');
      if (const auto bits = bytes.size() == 2 ? parse_hex(bytes[1]) : std::nullopt; bits && *bits <= UINT8_MAX)
        return *bits;
    }
  }
  return std::nullopt;
}

host::Neighbor neighbor_at(const LldpJson& interface) {
  host::Neighbor neighbor{value_at(interface, "chassis", "name"), value_at(interface, "port", "id"),
                          parse_decimal(value_at(interface, "port", "mfs")), announced_pfc(interface)};
  if (neighbor.name.empty()) neighbor.name = value_at(interface, "chassis", "id");
  // A port that is identified by its MAC address has its name in the description.
  const std::string description = value_at(interface, "port", "descr");
  const std::string type = value_at(interface, "port", "id", "type");
  if (type == "mac" && !description.empty()) neighbor.port = description;
  if (type == "local") neighbor.local_description = description;
  if (neighbor.largest_frame == 0U) neighbor.largest_frame.reset();
  return neighbor;
}

}  // namespace

Result<host::Neighbors> parse_lldp_neighbors(std::string_view json) {
  const std::string text = valid_utf8(json);  // lldpcli passes a switch's bytes on as they are.
  if (const auto within = check_json_limits(text); !within) return fail("lldpcli: {}", within.error().message);
  const LldpJson all = LldpJson::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!all.contains("lldp")) return fail("lldpcli's output is not its JSON");
  host::Neighbors neighbors;
  std::vector<std::string> ambiguous;
  for (const LldpJson& list : elements_at(all, "lldp")) {
    for (const LldpJson& interface : elements_at(list, "interface")) {
      const std::string protocol = attribute_of(interface, "via");
      const host::Neighbor neighbor = neighbor_at(interface);
      if (neighbor.name.empty() || (!protocol.empty() && protocol != "LLDP")) continue;
      const auto [known, is_new] = neighbors.emplace(attribute_of(interface, "name"), neighbor);
      if (known->second != neighbor) ambiguous.push_back(known->first);
    }
  }
  for (const std::string& netdev : ambiguous) neighbors.erase(netdev);
  return neighbors;
}

}  // namespace ibx::formats
