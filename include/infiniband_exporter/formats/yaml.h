#pragma once

#include <yaml-cpp/yaml.h>

#include <string>
#include <vector>

namespace ibx::formats {

struct YamlTooLarge : YAML::ParserException {
  using ParserException::ParserException;
};

// For files that people type or paste. yaml-cpp takes no lone CR for a line end, and YAML neither a tab nor a no-break
// space for a space.
std::string with_plain_white_space(std::string_view text);

// YAML::LoadAll, but it always ends. Throws YAML::Exception.
std::vector<YAML::Node> load_yaml_documents(const std::string& text);

}  // namespace ibx::formats
