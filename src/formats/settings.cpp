#include "infiniband_exporter/formats/settings.h"

#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/formats/yaml.h"

namespace ibx::formats {
namespace {

std::size_t line_of(const YAML::Node& node) { return static_cast<std::size_t>(node.Mark().line) + 1; }

std::string key_in(const YAML::Node& node) {
  std::string key = to_lower(trim(node.Scalar()));
  std::ranges::replace(key, '_', '-');
  return key.erase(0, key.find_first_not_of('-'));
}

Result<> add_settings(const YAML::Node& map, const std::string& prefix, std::vector<Setting>& settings) {
  if (!map.IsMap())
    return fail("line {}: a setting is written as \"collector.slurm: true\", with a space after the colon",
                line_of(map));
  for (const auto& entry : map) {
    Setting setting{prefix + key_in(entry.first), {}, line_of(entry.first)};
    const YAML::Node& value = entry.second;
    if (value.IsMap()) {
      if (auto added = add_settings(value, setting.key + '.', settings); !added) return added;
      continue;
    }
    if (value.IsNull()) return fail("line {}: {} has no value; write \"\" for an empty one", setting.line, setting.key);
    if (value.IsScalar()) setting.values.emplace_back(trim(value.Scalar()));
    for (const auto& element : value) {
      if (!element.IsScalar()) return fail("line {}: {} takes a text, or a list of texts", setting.line, setting.key);
      setting.values.emplace_back(trim(element.Scalar()));
    }
    settings.push_back(std::move(setting));
  }
  return {};
}

}  // namespace

Result<std::vector<Setting>> parse_settings(std::string_view text) {
  std::vector<Setting> settings;
  try {
    for (const YAML::Node& document : load_yaml_documents(with_plain_white_space(text))) {
      const auto added = document.IsNull() ? Result<>() : add_settings(document, "", settings);
      if (!added) return fail(added.error());
    }
  } catch (const YAML::Exception& exception) {
    return fail("line {}: {}; each line is \"key: value\", and a value that begins with [ or * needs quotes",
                exception.mark.line + 1, exception.msg);
  }
  return settings;
}

}  // namespace ibx::formats
