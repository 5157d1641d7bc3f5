#pragma once

#include <set>
#include <string>
#include <vector>

#include "infiniband_exporter/model/place.h"

// The one parser for whatever names a device or a port. docs/places.md lists the spellings.
namespace ibx::formats {

// A device that a user may mean.
struct KnownDevice {
  Identity identity;
  Lid lid = 0;
  std::uint8_t lmc = 0;
  std::string adapter{};  // For one of this host's: "mlx5_0". Its name is then "HOST mlx5_0".
};

// Devices, and single ports with the links in them.
class Places {
 public:
  // Fails for an entry that matches nothing, with the nearest names.
  static Result<Places> parse(std::string_view text, const std::vector<KnownDevice>& known);

  // Either end of a link counts.
  bool touches(const Place& place) const;

 private:
  using AnyPort = std::optional<unsigned>;

  void add(const KnownDevice& device, AnyPort port, bool by_name);

  std::set<std::pair<Guid, AnyPort>> guids_;
  std::set<std::pair<std::string, AnyPort>> names_;  // So that a name also finds the device that had it before.
  std::set<std::pair<std::string, AnyPort>> adapters_;
};

}  // namespace ibx::formats
