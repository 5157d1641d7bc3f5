#pragma once

#include <yaml-cpp/yaml.h>

#include <string>
#include <vector>

namespace ibx::formats {

struct YamlTooLarge : YAML::ParserException {
  using ParserException::ParserException;
};

// YAML::LoadAll, but it always ends. Throws YAML::Exception.
std::vector<YAML::Node> load_yaml_documents(const std::string& text);

}  // namespace ibx::formats
