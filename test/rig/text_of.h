#pragma once

#include <string>

#include "infiniband_exporter/metrics/batch.h"

namespace ibx::test {

inline std::string text_of(const metrics::Batch& batch) {
  std::string text;
  batch.write([&](std::string_view bytes) {
    text += bytes;
    return true;
  });
  return text;
}

}  // namespace ibx::test
