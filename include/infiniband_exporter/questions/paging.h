#pragma once

#include <algorithm>
#include <span>
#include <string>

#include "infiniband_exporter/base/result.h"
#include "infiniband_exporter/base/text.h"

namespace ibx::app {

// Which part of a long list is wanted, and in which order.
struct Paging {
  std::string sort{};  // Empty for the list's usual order.
  std::size_t offset = 0;
  std::size_t limit = SIZE_MAX;

  static Result<Paging> parse(std::string_view sort, std::string_view offset) {
    const auto number = trim(offset).empty() ? 0 : parse_decimal(trim(offset));
    if (!number) return fail("offset: \"{}\" is not a number such as 100", offset);
    return Paging{to_lower(trim(sort)), *number};
  }

  // The entry of `orders` whose name is `sort`. The first is the usual one.
  template <class Order>
  Result<const Order*> order_in(std::span<const Order> orders) const {
    std::vector<std::string> names;
    for (const Order& order : orders) {
      if (sort.empty() || order.name == sort) return &order;
      names.emplace_back(order.name);
    }
    return fail("sort: there is no order \"{}\"; there are {}", sort, join(names, ", "));
  }

  template <class Entry>
  std::span<const Entry> part_of(const std::vector<Entry>& all) const {
    const std::span<const Entry> rest = std::span(all).subspan(std::min(offset, all.size()));
    return rest.first(std::min(limit, rest.size()));
  }
};

}  // namespace ibx::app
