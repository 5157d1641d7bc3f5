#pragma once

#include <set>
#include <string>
#include <vector>

#include "infiniband_exporter/formats/name_index.h"
#include "infiniband_exporter/model/place.h"

// The one parser for whatever names a device or a port. docs/places.md lists the spellings.
namespace ibx::formats {

// Devices, and single ports with the links in them.
class Places {
 public:
  // Fails for an entry that matches nothing, with the nearest names.
  static Result<Places> parse(std::string_view text, const NameIndex& names);

  // Lists such entries in unknown() instead.
  static Result<Places> parse_some(std::string_view text, const NameIndex& names);

  const std::vector<std::string>& unknown() const { return unknown_; }
  std::size_t size() const;  // Those that match nothing count too.
  std::vector<Guid> guids() const;
  // Each device with the port that was named, or with none if the whole device was.
  const std::set<std::pair<Guid, std::optional<unsigned>>>& entries() const { return guids_; }
  bool names_local_adapter() const { return !adapters_.empty(); }

  // Either end of a link counts.
  bool touches(const Place& place) const;

 private:
  using AnyPort = std::optional<unsigned>;

  void add(const KnownDevice& device, AnyPort port, bool by_name);

  std::set<std::pair<Guid, AnyPort>> guids_;
  std::set<std::pair<std::string, AnyPort>> names_;  // So that a name also finds the device that had it before.
  std::set<std::pair<std::string, AnyPort>> adapters_;
  std::vector<std::string> unknown_;
};

}  // namespace ibx::formats
