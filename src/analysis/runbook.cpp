#include "infiniband_exporter/analysis/runbook.h"

#include <fmt/format.h>

#include <algorithm>

namespace ibx::analysis {
namespace {

constexpr std::string_view kRunbook =
#include "runbook.inc"
    ;

// What lies between the first `start` and the next `end`.
std::string_view between(std::string_view text, std::string_view start, std::string_view end) {
  const auto at = text.find(start);
  if (at == std::string_view::npos) return "";
  text.remove_prefix(at + start.size());
  return text.substr(0, text.find(end));
}

}  // namespace

std::string advice_for(std::string_view check) {
  const std::string_view section = between(kRunbook, fmt::format("\n### {}\n", check), "\n\n#");
  std::string advice(between(section, "**Do:** ", "\n\n"));
  std::ranges::replace(advice, '\n', ' ');
  return advice;
}

std::string advice_for(const Finding& finding) {
  return advice_for(finding.check) +
         (finding.command.empty() ? "" : fmt::format(" On this host, run `{}`.", finding.command));
}

}  // namespace ibx::analysis
