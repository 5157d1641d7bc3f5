#pragma once

#include "infiniband_exporter/api/events.h"

namespace ibx::api {

// As the user typed them. All may be empty.
struct LinkFilter {
  std::string since{};
  std::string worst{};
  std::string match{};
};

// Fails with `unavailable` if the records cannot be read, and otherwise for a filter that cannot be understood.
Result<std::string> links_json(const LinkFilter& filter, const Past& past, const Clock& clock);

}  // namespace ibx::api
