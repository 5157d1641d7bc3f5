#pragma once

#include "infiniband_exporter/api/events.h"
#include "infiniband_exporter/api/paging.h"

namespace ibx::api {

// As the user typed them. All may be empty.
struct LinkFilter {
  std::string since{};
  std::string worst{};
  std::string match{};
  Paging paging{};            // Its limit is `worst`.
  bool with_history = false;  // For each link, and not just for an only one.
};

// Fails with `unavailable` if the records cannot be read, and otherwise for a filter that cannot be understood.
Result<std::string> links_json(const LinkFilter& filter, const Past& past, const Clock& clock);

}  // namespace ibx::api
