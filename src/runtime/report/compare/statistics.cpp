#include "runtime/report/compare/statistics.hpp"

#include <algorithm>
#include <boost/math/distributions/binomial.hpp>
#include <boost/math/distributions/hypergeometric.hpp>
#include <boost/math/distributions/normal.hpp>
#include <cmath>
#include <numbers>

#include "runtime/report/measures.hpp"

namespace scn {
namespace {

/// The chance that `at_least` or more of all `hits` fall among `runs`, and the rest among `other_runs`.
double upper_tail(std::int64_t at_least, std::int64_t hits, std::int64_t runs, std::int64_t other_runs) {
  // The exact tail takes time in proportion to the runs.
  // The binomial tail is wider, so using it adds no false alarm.
  constexpr std::int64_t kMostExactRuns = 1'000'000;
  if (runs + other_runs > kMostExactRuns) {
    const boost::math::binomial wider(static_cast<double>(hits), Rate{runs, runs + other_runs}.share());
    return cdf(complement(wider, at_least - 1));
  }
  const boost::math::hypergeometric among(hits, runs, runs + other_runs);
  return at_least <= support(among).first ? 1 : cdf(complement(among, at_least - 1));
}

}  // namespace

RateTest fisher_test(Rate first, Rate second) {
  if (first.runs == 0 || second.runs == 0) return {};
  // Counting the rarer outcome gives the same answer, and keeps the binomial tail close to the exact one.
  if (2 * (first.hits + second.hits) > first.runs + second.runs) {
    first.hits = first.runs - first.hits;
    second.hits = second.runs - second.hits;
  }
  if (first.hits + second.hits == 0) return {};
  if (first.share() < second.share()) std::swap(first, second);
  const std::int64_t hits = first.hits + second.hits;
  const auto two_sided = [&](std::int64_t at_least, const Rate& among, const Rate& other) {
    return std::min(1.0, 2 * upper_tail(at_least, hits, among.runs, other.runs));
  };
  return {two_sided(first.hits, first, second),
          std::min(two_sided(std::min(hits, first.runs), first, second),
                   two_sided(std::min(hits, second.runs), second, first))};
}

double significance_cutoff(const std::vector<RateTest>& tests, double alpha) {
  std::vector<double> smallest;
  smallest.reserve(tests.size());
  for (const RateTest& test : tests) smallest.push_back(test.smallest_p_value);
  std::ranges::sort(smallest);
  std::size_t shares = 1;
  while (shares < smallest.size() && smallest[shares] <= alpha / static_cast<double>(shares)) ++shares;
  return alpha / static_cast<double>(shares);
}

double log_spread(const std::vector<double>& samples) {
  constexpr double kDeviationToSigma = 1.4826;
  std::vector<double> logs;
  for (const double sample : samples) {
    if (sample > 0) logs.push_back(std::log(sample));
  }
  const double centre = median(logs);
  for (double& value : logs) value = std::abs(value - centre);
  return kDeviationToSigma * median(logs);
}

double log_median_error(double spread, std::size_t samples) {
  // Consecutive samples share the machine's state, so only the first few tell about the next run.
  constexpr std::size_t kIndependentSamples = 4;
  const auto worth = static_cast<double>(std::min(samples, kIndependentSamples));
  return spread * std::sqrt(std::numbers::pi / 2 / worth);
}

double error_multiple(std::size_t tests, double alpha) {
  const double one_tail = alpha / 2 / static_cast<double>(std::max<std::size_t>(tests, 1));
  return quantile(complement(boost::math::normal(), one_tail));
}

}  // namespace scn
