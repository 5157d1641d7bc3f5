#include "infiniband_exporter/formats/yaml.h"

#include <yaml-cpp/eventhandler.h>

#include <sstream>
#include <utility>

namespace ibx::formats {

// From some damaged texts, such as a lone comma, the parser takes empty documents without end. Each starts at one
// place.
std::vector<YAML::Node> load_yaml_documents(const std::string& text) {
  struct Skip final : YAML::EventHandler {
    using Mark = const YAML::Mark&;
    using Text = const std::string&;
    void OnDocumentStart(Mark mark) override {
      if (std::exchange(position, mark.pos) == mark.pos) throw YAML::ParserException(mark, "this is not YAML");
    }
    void OnDocumentEnd() override {}
    void OnNull(Mark, YAML::anchor_t) override {}
    void OnAlias(Mark, YAML::anchor_t) override {}
    void OnScalar(Mark, Text, YAML::anchor_t, Text) override {}
    void OnSequenceStart(Mark, Text, YAML::anchor_t, YAML::EmitterStyle::value) override {}
    void OnSequenceEnd() override {}
    void OnMapStart(Mark, Text, YAML::anchor_t, YAML::EmitterStyle::value) override {}
    void OnMapEnd() override {}
    int position = -1;
  } skip;
  std::istringstream stream(text);
  YAML::Parser parser(stream);
  while (parser.HandleNextDocument(skip)) {
  }
  return YAML::LoadAll(text);
}

}  // namespace ibx::formats
