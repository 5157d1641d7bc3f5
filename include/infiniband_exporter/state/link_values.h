#pragma once

#include "infiniband_exporter/state/links.h"
#include "infiniband_exporter/state/world.h"

namespace ibx::state {

// What one link did in some period. What was not measured is absent.
struct LinkValues {
  static constexpr std::size_t kMostJobs = 20;

  // Counts add up, the light keeps its first and its last value, and the other values keep their worst.
  void add(const LinkValues& later);
  std::uint64_t downs_without_reboots() const { return downs - std::min(downs, reboot_downs); }

  std::uint64_t downs = 0;
  std::uint64_t reboot_downs = 0;  // Those of them that a reboot explains.
  std::uint64_t errors = 0;
  std::optional<double> symbol_ber{};
  std::optional<double> first_dbm{};  // The light of the weakest lane at either end.
  std::optional<double> last_dbm{};
  std::optional<double> celsius{};
  std::optional<double> load{};  // These two are shares, of the busier direction.
  std::optional<double> wait{};
  std::vector<std::string> jobs{};  // The latest of those that its link-downs and errors could hurt.
};

// Something for the record of a link.
struct LinkNote {
  Place place{};
  Time time{};
  LinkValues values{};
  std::string serial_number{};
  std::string part_number{};
};

// With the cable that is at this place in this world.
LinkNote make_link_note(const World& world, Place place, Time time, LinkValues values);
// All but the counts and the jobs.
LinkValues present_values(const World& world, const Link& link);

// Chooses which of the links' present values are worth a record: the first of each day, and any that have moved. An
// idle link without optics has none.
class LinkSampler {
 public:
  // `hour` is of the directory's clock.
  std::vector<LinkNote> sample(const World& world, std::int64_t hour);
  // Whether registers have been read since the last sample, and that is long enough ago for a fabric of this size.
  bool has_news(const World& world) const;

 private:
  struct Kept {
    std::int64_t hour = 0;
    std::array<float, 5> values{};
  };

  // Returns whether the values have moved enough for a note, and then keeps them.
  bool keep(const Place::Key& key, const LinkValues& values, std::int64_t hour);

  std::map<Place::Key, Kept> kept_;
  Time registers_read_at_ = Time::min();
  Time rested_at_ = Time::min();
};

}  // namespace ibx::state
