#pragma once

#include "infiniband_exporter/app/config.h"
#include "infiniband_exporter/app/observer.h"
#include "infiniband_exporter/formats/job_log.h"

namespace ibx::app {

inline constexpr std::size_t kLongestPastedLog = std::size_t{4} << 20U;

// The JSON of /api/v1/explain. `parameter` gives those of that route. Without an observer it goes by the log alone.
Result<std::string> explain_log(const formats::JobLog& log,
                                const std::function<std::string(std::string_view)>& parameter, const Config& config,
                                Observer* observer);

}  // namespace ibx::app
