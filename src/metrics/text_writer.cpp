#include "infiniband_exporter/metrics/text_writer.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <stdexcept>
#include <utility>

#include "infiniband_exporter/base/text.h"

namespace ibx::metrics {
namespace {

constexpr std::size_t kBufferSize = std::size_t{128} * 1024;
constexpr std::size_t kPunctuation = 4;  // Of a line.

// Not std::ranges::copy, which GCC 12 compiles to a loop over single bytes.
char* put(char* out, std::string_view text) { return out + text.copy(out, text.size()); }

constexpr auto kNeedsCare = [] {
  std::array<std::uint8_t, 256> table{};
  for (unsigned byte = 0; byte < table.size(); ++byte)
    table.at(byte) = byte >= 0x80 || byte == '\\' || byte == '"' || byte == '\n' ? 1 : 0;
  return table;
}();

// Without a branch for each byte, since nearly all text is.
bool is_plain(std::string_view text) {
  unsigned found = 0;
  for (const unsigned char byte : text) found |= kNeedsCare[byte];
  return found == 0;
}

void append_escaped(std::string& text, std::string_view value, bool escape_quotes) {
  if (is_plain(value)) {
    text += value;
    return;
  }
  for (const char c : valid_utf8(value)) {
    if (c == '\\' || c == '\n' || (c == '"' && escape_quotes)) text += '\\';
    text += c == '\n' ? 'n' : c;
  }
}

}  // namespace

char* Value::write(char* out) const {
  char* const end = out + kLongestText;
  if (scale_ != 0) {
    std::uint64_t product = 0;
    if (!__builtin_mul_overflow(integer_, scale_, &product)) return std::to_chars(out, end, product).ptr;
    return fmt::format_to(out, "{}", static_cast<__uint128_t>(integer_) * scale_);
  }
  if (std::isnan(real_)) return put(out, "NaN");
  if (std::isinf(real_)) return put(out, real_ > 0 ? "+Inf" : "-Inf");
  if (std::abs(real_) < 0x1p53 && real_ == std::trunc(real_)) {
    return std::to_chars(out, end, static_cast<std::int64_t>(real_)).ptr;
  }
  return std::to_chars(out, end, real_).ptr;
}

void append_labels(std::string& text, const Family& family, LabelValues values) {
  if (values.size() > family.labels.size()) throw std::logic_error("too many label values for " + family.name);
  for (std::size_t index = 0; index < values.size(); ++index) {
    if (index > 0) text += ',';
    text += family.labels[index];
    text += "=\"";
    append_escaped(text, values[index], /*escape_quotes=*/true);
    text += '"';
  }
}

TextWriter::TextWriter(Sink sink) : sink_(std::move(sink)), buffer_(kBufferSize, '\0') {}

void TextWriter::begin(const Family& family) {
  family_ = &family;
  header_is_due_ = true;
}

void TextWriter::end_line(char* out, Value value) {
  *out++ = ' ';
  out = value.write(out);
  *out++ = '\n';
  used_ = static_cast<std::size_t>(out - buffer_.data());
}

void TextWriter::sample(std::initializer_list<std::string_view> values, Value value) {
  scratch_.clear();
  append_labels(scratch_, *family_, values);
  rendered_sample(scratch_, value);
}

void TextWriter::rendered_sample(std::string_view labels, Value value) {
  if (header_is_due_) write_header();
  char* out = put(reserve(family_->name.size() + labels.size() + Value::kLongestText + kPunctuation), family_->name);
  end_line(labels.empty() ? out : put(put(put(out, "{"), labels), "}"), value);
}

void TextWriter::rendered_samples(std::string_view shared, std::span<const Row> rows) {
  if (header_is_due_ && !rows.empty()) write_header();
  scratch_.assign(family_->name).append("{").append(shared);
  for (const auto& [more_labels, value] : rows) {
    char* out = reserve(scratch_.size() + more_labels.size() + Value::kLongestText + kPunctuation);
    end_line(put(put(put(out, scratch_), more_labels), "}"), value);
  }
}

bool TextWriter::finish() {
  flush();
  return !reader_is_gone_;
}

char* TextWriter::reserve(std::size_t length) {
  if (used_ + length > buffer_.size()) {
    flush();
    if (length > buffer_.size()) buffer_.resize(length);
  }
  return buffer_.data() + used_;
}

void TextWriter::write_header() {
  header_is_due_ = false;
  std::string header = "# HELP " + family_->name + ' ';
  append_escaped(header, family_->help, /*escape_quotes=*/false);
  header += fmt::format("\n# TYPE {} {}\n", family_->name, to_string(family_->type));
  put(reserve(header.size()), header);
  used_ += header.size();
}

void TextWriter::flush() {
  if (used_ > 0 && !reader_is_gone_) reader_is_gone_ = !sink_({buffer_.data(), used_});
  used_ = 0;
}

}  // namespace ibx::metrics
