#pragma once

#include <string_view>

#include "infiniband_exporter/base/result.h"

namespace ibx::formats {

// For JSON that others send, before it becomes a tree. Copying or printing a deep tree would overflow the stack, and an
// object that keeps its order takes time with the square of its members. Text that is not JSON passes, and is left to
// the parser.
Result<> check_json_limits(std::string_view text);

}  // namespace ibx::formats
