#include "infiniband_exporter/app/source.h"

namespace ibx::app {

#define SOURCE(name) SourceSpec name##_source();
#include "list.inc"
#undef SOURCE

std::span<const SourceSpec> all_sources() {
  static const std::vector<SourceSpec> sources{
#define SOURCE(name) name##_source(),
#include "list.inc"
#undef SOURCE
  };
  return sources;
}

}  // namespace ibx::app
