// Time, sizes and rates as distinct integer types. Arithmetic that would overflow throws InputError.
#pragma once

#include <compare>
#include <cstdint>

namespace steptime::inline core {

using Count = std::int64_t;
/// A GPU's number in the job.
using Rank = int;
__extension__ using WideCount = __int128;

[[noreturn]] void throw_overflow();

/// Returns the nearest integer. Throws InputError if that is out of range.
Count round_to_count(double value);

constexpr Count checked_product(Count left, Count right) {
  Count product = 0;
  if (__builtin_mul_overflow(left, right, &product)) throw_overflow();
  return product;
}

constexpr Count checked_sum(Count left, Count right) {
  Count sum = 0;
  if (__builtin_add_overflow(left, right, &sum)) throw_overflow();
  return sum;
}

constexpr Count divide_up(Count value, Count divisor) { return value / divisor + (value % divisor > 0 ? 1 : 0); }
constexpr Count round_up(Count value, Count multiple) { return checked_product(divide_up(value, multiple), multiple); }
constexpr double real(Count value) { return static_cast<double>(value); }

/// Returns a container's size as an int. Ranks, links and tasks are numbered with ints, which halves the memory of
/// large clusters.
template <class Container>
constexpr int length(const Container& container) {
  return static_cast<int>(container.size());
}

template <class Unit>
class Quantity {
 public:
  constexpr Quantity() = default;
  constexpr explicit Quantity(Count count) : count_(count) {}

  constexpr Count count() const { return count_; }
  Quantity scaled(double factor) const { return Quantity(round_to_count(real(count_) * factor)); }

  constexpr bool operator==(const Quantity&) const = default;
  constexpr std::strong_ordering operator<=>(const Quantity&) const = default;
  constexpr Quantity operator-() const { return Quantity(-count_); }
  constexpr Quantity operator+(Quantity other) const { return Quantity(checked_sum(count_, other.count_)); }
  constexpr Quantity operator-(Quantity other) const { return *this + -other; }
  constexpr Quantity operator*(Count factor) const { return Quantity(checked_product(count_, factor)); }
  constexpr Quantity operator/(Count divisor) const { return Quantity(count_ / divisor); }
  constexpr double operator/(Quantity other) const { return real(count_) / real(other.count_); }
  constexpr Quantity& operator+=(Quantity other) { return *this = *this + other; }
  constexpr Quantity& operator-=(Quantity other) { return *this = *this - other; }

 private:
  Count count_ = 0;
};

using Duration = Quantity<struct Picoseconds>;
using Period = Quantity<struct Microseconds>;  ///< The time of a whole run, since a Duration overflows at 106 days.
using Bytes = Quantity<struct Octets>;
using Bandwidth = Quantity<struct OctetsPerSecond>;  ///< A link's bandwidth is counted per direction.
using Power = Quantity<struct Watts>;
using FlopRate = Quantity<struct FlopsPerSecond>;

inline constexpr Count picoseconds_per_second = 1'000'000'000'000;

constexpr Duration nanoseconds(Count count) { return Duration(1'000) * count; }
constexpr Duration microseconds(Count count) { return nanoseconds(1'000) * count; }
constexpr Duration milliseconds(Count count) { return microseconds(1'000) * count; }
inline Duration from_seconds(double value) { return Duration(picoseconds_per_second).scaled(value); }
constexpr double seconds(Duration duration) { return real(duration.count()) / real(picoseconds_per_second); }

constexpr double seconds(Period period) { return real(period.count()) / 1e6; }

constexpr Bytes kibibytes(Count count) { return Bytes(1024) * count; }
constexpr Bytes mebibytes(Count count) { return kibibytes(1024) * count; }
constexpr Bytes gibibytes(Count count) { return mebibytes(1024) * count; }

constexpr double gigabits_per_second(Bandwidth rate) { return real(rate.count()) * 8 / 1e9; }

inline Duration operator/(Bytes size, Bandwidth rate) { return from_seconds(real(size.count()) / real(rate.count())); }

}  // namespace steptime::inline core
