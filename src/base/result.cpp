#include "infiniband_exporter/base/result.h"

#include <system_error>

namespace ibx {

std::string errno_text(int number) { return std::generic_category().message(number); }

}  // namespace ibx
