#pragma once

#include "infiniband_exporter/model/hardware.h"

namespace ibx::formats {

// Sets status.error if a field is damaged, or if there is none.
SwitchHardware parse_ibswinfo(std::string_view text);

}  // namespace ibx::formats
