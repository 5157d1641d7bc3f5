#include "infiniband_exporter/metrics/family.h"

#include <fmt/core.h>

#include <map>

#include "infiniband_exporter/base/text.h"

namespace ibx::metrics {

const Family& Catalogue::add(Family family) { return families_.emplace_back(std::move(family)); }

const Family& Catalogue::gauge(std::string name, std::vector<std::string_view> labels, std::string help) {
  return add({std::move(name), Type::gauge, std::move(labels), std::move(help)});
}

const Family& Catalogue::counter(std::string name, std::vector<std::string_view> labels, std::string help) {
  return add({std::move(name), Type::counter, std::move(labels), std::move(help)});
}

std::string Catalogue::to_markdown() const {
  std::map<std::string_view, const Family*> by_name;
  for (const Family& family : families_) by_name.emplace(family.name, &family);
  std::string table = "| Name | Type | Labels | Meaning |\n|---|---|---|---|\n";
  for (const auto& [name, family] : by_name) {
    const std::vector<std::string> labels(family->labels.begin(), family->labels.end());
    table += fmt::format("| `{}` | {} | {} | {} |\n", name, to_string(family->type), join(labels, ", "), family->help);
  }
  return table;
}

}  // namespace ibx::metrics
