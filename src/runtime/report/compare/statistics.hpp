#pragma once

#include <cstdint>
#include <vector>

namespace scn {

/// Something happened in `hits` of `runs`.
struct Rate {
  std::int64_t hits = 0;
  std::int64_t runs = 0;

  [[nodiscard]] double share() const { return static_cast<double>(hits) / static_cast<double>(runs); }
  bool operator==(const Rate&) const = default;
};

struct RateTest {
  double p_value = 1;
  double smallest_p_value = 1;  ///< of any table with the same totals
};

/// Fisher's exact test; two-sided, as twice the nearer tail. Above a million runs it is a cautious bound.
RateTest fisher_test(Rate first, Rate second);

/// The largest p-value that counts, if the chance of any false alarm among `tests` is to be at most `alpha`.
/// This is Tarone's form of Bonferroni's correction, which ignores tests that could never be significant.
double significance_cutoff(const std::vector<RateTest>& tests, double alpha);

/// The standard deviation of the samples' logarithms.
/// It is estimated from their median deviation, so outliers do not count.
double log_spread(const std::vector<double>& samples);

/// The standard error of the logarithm of a median.
double log_median_error(double spread, std::size_t samples);

/// The width of the noise band, in standard errors. The chance that any of `tests` normal errors falls
/// outside it, on either side, is at most `alpha`.
double error_multiple(std::size_t tests, double alpha);

}  // namespace scn
