#pragma once

#include <yaml-cpp/yaml.h>

#include <string>
#include <vector>

namespace ibx::formats {

// YAML::LoadAll, but it always ends. Throws YAML::Exception.
std::vector<YAML::Node> load_yaml_documents(const std::string& text);

}  // namespace ibx::formats
