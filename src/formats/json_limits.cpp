#include "infiniband_exporter/formats/json_limits.h"

#include <nlohmann/json.hpp>

namespace ibx::formats {
namespace {

class JsonLimits final : public nlohmann::json::json_sax_t {
 public:
  const Result<>& outcome() const { return outcome_; }

  bool null() override { return count_value(); }
  bool boolean(bool /*value*/) override { return count_value(); }
  bool number_integer(number_integer_t /*value*/) override { return count_value(); }
  bool number_unsigned(number_unsigned_t /*value*/) override { return count_value(); }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return count_value(); }
  bool string(string_t& /*value*/) override { return count_value(); }
  bool binary(binary_t& /*value*/) override { return count_value(); }
  bool start_object(std::size_t /*size*/) override { return enter(); }
  bool start_array(std::size_t /*size*/) override { return enter(); }
  bool end_object() override { return leave(); }
  bool end_array() override { return leave(); }
  bool key(string_t& /*name*/) override { return holds(++members_.back(), kMostMembers, "members in one object"); }
  bool parse_error(std::size_t /*at*/, const std::string& /*token*/,
                   const nlohmann::json::exception& /*error*/) override {
    return false;
  }

 private:
  static constexpr std::size_t kMostLevels = 32;
  static constexpr std::size_t kMostMembers = 512;
  static constexpr std::size_t kMostValues = 5'000'000;

  bool holds(std::size_t count, std::size_t limit, std::string_view what) {
    if (count > limit) outcome_ = fail("its JSON has more than {} {}", limit, what);
    return count <= limit;
  }

  bool count_value() { return holds(++values_, kMostValues, "values"); }

  bool enter() {
    members_.push_back(0);
    return count_value() && holds(members_.size(), kMostLevels, "levels");
  }

  bool leave() {
    members_.pop_back();
    return true;
  }

  std::vector<std::size_t> members_;  // So far, of each object or array that is open.
  std::size_t values_ = 0;
  Result<> outcome_;
};

}  // namespace

Result<> check_json_limits(std::string_view text) {
  JsonLimits limits;
  nlohmann::json::sax_parse(text, &limits);
  return limits.outcome();
}

}  // namespace ibx::formats
