#pragma once

// An answer is a struct that lists its members with IBX_JSON. That one list serves for writing and for reading.
// docs/api.md describes the answers.

#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

#include "infiniband_exporter/base/calendar.h"

#define IBX_JSON_MEMBER(name) visit(#name, self.name);
// These members are always there. An empty std::optional is null.
#define IBX_JSON(...)                     \
  static constexpr bool kIsAnswer = true; \
  static void each_member(auto& self, auto visit) { NLOHMANN_JSON_PASTE(IBX_JSON_MEMBER, __VA_ARGS__) }
// These are left out while they are empty or false.
#define IBX_JSON_IF_SET(...)                     \
  static constexpr bool kHasMembersIfSet = true; \
  static void each_member_if_set(auto& self, auto visit) { NLOHMANN_JSON_PASTE(IBX_JSON_MEMBER, __VA_ARGS__) }

namespace ibx::answers {

using Json = nlohmann::ordered_json;

template <class T>
concept Answer = T::kIsAnswer;

// Its members stand directly in the object that holds it.
template <class T>
concept Inlined = T::kIsInlined;

// It is all ASCII, and so safe in a terminal.
inline std::string dump(const Json& json) { return json.dump(-1, ' ', true, Json::error_handler_t::replace); }

template <bool kIsPresent = false, class T>
void write_member(Json& json, const char* name, const T& member) {
  if constexpr (Inlined<T>) {
    nlohmann::adl_serializer<T>::to_json(json, member);
  } else if constexpr (requires { member->kIsInlined; } && kIsPresent) {
    write_member(json, name, *member);
  } else {
    json[name] = member;
  }
}

template <class T>
bool is_set(const T& member) {
  if constexpr (requires { member.empty(); }) {
    return !member.empty();
  } else {
    return static_cast<bool>(member);
  }
}

// Lists are written entry by entry. One tree of a large fabric's cables would take a hundred megabytes.
template <Answer T>
std::string to_text(T answer) {
  std::string text = "{";
  std::vector<const char*> lists;
  T::each_member(answer, [&](const char* name, auto& member) {
    if constexpr (requires { member.front().kIsAnswer; }) {
      text += fmt::format(R"({}"{}":[)", lists.empty() ? "" : ",", name);
      for (const auto& entry : std::exchange(member, {}))
        text.append(text.back() == '[' ? "" : ",").append(dump(entry));
      text += ']';
      lists.push_back(name);
    }
  });
  Json rest = answer;
  for (const char* name : lists) rest.erase(name);
  return std::move(text) + (lists.empty() || rest.empty() ? "" : ",") + dump(rest).substr(1);
}

}  // namespace ibx::answers

// Reading throws a Json::exception for another shape.
template <ibx::answers::Answer T>
struct nlohmann::adl_serializer<T> {
  static void to_json(ordered_json& json, const T& answer) {
    T::each_member(answer,
                   [&](const char* name, const auto& member) { ibx::answers::write_member(json, name, member); });
    if constexpr (requires { T::kHasMembersIfSet; }) {
      T::each_member_if_set(answer, [&](const char* name, const auto& member) {
        if (ibx::answers::is_set(member)) ibx::answers::write_member<true>(json, name, member);
      });
    }
  }

  static void from_json(const ordered_json& json, T& answer) {
    const auto read = [&]<class Member>(const char* name, Member& member) {
      member = (ibx::answers::Inlined<Member> ? json : json.at(name)).template get<Member>();
    };
    T::each_member(answer, read);
    if constexpr (requires { T::kHasMembersIfSet; }) {
      T::each_member_if_set(answer, [&](const char* name, auto& member) {
        if (json.contains(name)) read(name, member);
      });
    }
  }
};

template <class T>
struct nlohmann::adl_serializer<std::optional<T>> {
  template <class AnyJson>
  static void to_json(AnyJson& json, const std::optional<T>& value) {
    if (value) json = *value;
  }
  template <class AnyJson>
  static void from_json(const AnyJson& json, std::optional<T>& value) {
    T present{};
    if (!json.is_null()) value = std::move(json.get_to(present));
  }
};

template <>
struct nlohmann::adl_serializer<ibx::WallTime> {
  template <class AnyJson>
  static void to_json(AnyJson& json, ibx::WallTime time) {
    json = ibx::format_rfc3339(time);
  }
  template <class AnyJson>
  static void from_json(const AnyJson& json, ibx::WallTime& time) {
    const auto parsed = ibx::parse_moment(json.template get<std::string>(), {});
    if (!parsed) throw ordered_json::type_error::create(302, "a time is not in the form of RFC 3339", &json);
    time = *parsed;
  }
};
