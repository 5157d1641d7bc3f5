#include "infiniband_exporter/model/finding.h"

namespace ibx {

std::string Finding::summary() const {
  return fmt::format("{}: {}{}", place.describe(), evidence,
                     serial_number.empty() ? "" : fmt::format(" (cable {})", serial_number));
}

std::string Finding::brief() const {
  if (place.is_whole_host) return place.name.empty() ? evidence : fmt::format("{}: {}", place.name, evidence);
  Place shown = place;
  if (place.is_in_a_host() && place.port == 1) shown.port.reset();
  const std::string subject = shown.brief();
  const bool is_predicate = evidence.starts_with("is ") || evidence.starts_with("has ") ||
                            evidence.starts_with("runs ") || evidence.starts_with("went ");
  return fmt::format("{}{} {}", subject, is_predicate ? "" : ":", evidence);
}

}  // namespace ibx
