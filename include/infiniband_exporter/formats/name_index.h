#pragma once

#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "infiniband_exporter/model/departures.h"

namespace ibx::formats {

// A device that a user may mean.
struct KnownDevice {
  Identity identity;
  Lid lid = 0;
  std::uint8_t lmc = 0;
  std::string adapter{};  // For one of this host's: "mlx5_0". Its name is then "HOST mlx5_0".
  std::pair<unsigned, unsigned> port_range{1, 255};  // Any port, unless the device is there to tell.
  // Serial numbers and IP addresses, each with its port, or with none if it is the whole device's.
  std::vector<std::pair<std::string, std::optional<unsigned>>> aliases{};
  bool guid_may_repeat = false;  // As that of a RoCE port does, which comes from a MAC address.
};

// The devices of a topology, in its order, and then those that have vanished.
std::vector<KnownDevice> known_devices(const Topology* topology, const Departures& departures);

std::string folded(std::string_view name);                      // Lower case, with single spaces.
std::optional<std::uint64_t> parse_lid(std::string_view text);  // "lid:43", folded.

inline bool is_pattern(std::string_view text) { return text.find_first_of("*?") != std::string_view::npos; }

// Every device, under each of its spellings. All texts must be folded. Not thread-safe.
class NameIndex {
 public:
  using Matches = std::vector<const KnownDevice*>;

  explicit NameIndex(std::vector<KnownDevice> known);
  NameIndex(const NameIndex&) = delete;

  Matches by_name(const std::string& text) const;
  Matches by_address(const std::string& text) const;  // A GUID, a GID or a LID.
  Matches by_guid(Guid guid) const;
  Matches by_pattern(const std::string& text) const;  // As in a shell, with * and ?.
  using PortMatches = std::vector<std::pair<const KnownDevice*, std::optional<unsigned>>>;
  PortMatches by_alias(const std::string& text) const;
  std::size_t position_of(const KnownDevice* device) const { return device - known_.data(); }

  // For a name that matches nothing: "the nearest names are ...".
  std::string suggest(const std::string& text) const;
  std::vector<std::string> nearest(const std::string& text) const;  // The names that suggest() offers.

  // Empty, or "; 12 adapters' descriptions hold no host name: ...".
  std::string remark_on_factory_names() const;

 private:
  void add(const std::string& spelling, const KnownDevice& device);
  void add_name(const KnownDevice& device, const std::string& name);

  std::vector<KnownDevice> known_;
  std::unordered_map<Guid, Matches> by_guid_;
  mutable std::optional<std::unordered_map<std::uint64_t, Matches>> by_first_lid_;
  std::unordered_map<std::string, Matches> by_name_;
  mutable std::optional<std::unordered_map<std::string, PortMatches>> by_alias_;  // Most callers never need it.
};

}  // namespace ibx::formats
