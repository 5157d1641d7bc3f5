#include "infiniband_exporter/formats/yaml.h"

#include <yaml-cpp/eventhandler.h>

#include <map>
#include <sstream>
#include <utility>

#include "infiniband_exporter/base/text.h"

namespace ibx::formats {

namespace {

// Refuses two kinds of text before they are loaded. From some damaged ones, such as a lone comma, the parser takes
// empty documents without end. And aliases can make a short text stand for a huge one.
class Screening final : public YAML::EventHandler {
 public:
  using Mark = const YAML::Mark&;
  using Text = const std::string&;
  using Anchor = YAML::anchor_t;

  void OnDocumentStart(Mark mark) override {
    if (std::exchange(position_, mark.pos) == mark.pos) throw YAML::ParserException(mark, "this is not YAML");
  }
  void OnDocumentEnd() override {}
  void OnNull(Mark mark, Anchor anchor) override { add(mark, sizes_[anchor] = 1); }
  void OnAlias(Mark mark, Anchor anchor) override { add(mark, sizes_[anchor]); }
  void OnScalar(Mark mark, Text /*tag*/, Anchor anchor, Text value) override {
    add(mark, sizes_[anchor] = value.size() + 1);
  }
  void OnSequenceStart(Mark mark, Text /*tag*/, Anchor anchor, YAML::EmitterStyle::value /*style*/) override {
    open(mark, anchor);
  }
  void OnMapStart(Mark mark, Text /*tag*/, Anchor anchor, YAML::EmitterStyle::value /*style*/) override {
    open(mark, anchor);
  }
  void OnSequenceEnd() override { close(); }
  void OnMapEnd() override { close(); }

 private:
  static constexpr std::size_t kMostBytes = 4U << 20U;

  void add(Mark mark, std::size_t bytes) {
    total_ += bytes;
    if (total_ > kMostBytes) throw YamlTooLarge(mark, "with its aliases written out, it has more than 4 MiB");
  }

  void open(Mark mark, Anchor anchor) {
    sizes_[anchor] = kMostBytes;  // It would be endless if it held an alias of itself.
    open_.emplace_back(anchor, total_);
    add(mark, 1);
  }

  void close() {
    sizes_[open_.back().first] = total_ - open_.back().second;
    open_.pop_back();
  }

  int position_ = -1;
  std::size_t total_ = 0;
  std::map<Anchor, std::size_t> sizes_;
  std::vector<std::pair<Anchor, std::size_t>> open_;
};

}  // namespace

std::string with_plain_white_space(std::string_view text) {
  std::string plain;
  for (std::string_view line : split_lines(text)) {
    while (!line.empty()) {
      if (consume(line, "\t")) {
        plain += "  ";
      } else if (consume(line, "\u00a0")) {
        plain += ' ';
      } else {
        plain += line.front();
        line.remove_prefix(1);
      }
    }
    plain += '\n';
  }
  return plain;
}

std::vector<YAML::Node> load_yaml_documents(const std::string& text) {
  Screening screening;
  std::istringstream stream(text);
  YAML::Parser parser(stream);
  while (parser.HandleNextDocument(screening)) {
  }
  return YAML::LoadAll(text);
}

}  // namespace ibx::formats
